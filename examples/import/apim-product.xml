<!-- A fragment: the limits of one product, for each subscription. -->
<rate-limit calls="50" renewal-period="10" />
<quota calls="20000" bandwidth="500000" renewal-period="604800" />
