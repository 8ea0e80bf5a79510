<policies>
  <inbound>
    <base />
    <rate-limit-by-key calls="30" renewal-period="60"
        counter-key="@(context.Request.IpAddress)"
        increment-condition="@(context.Response.StatusCode >= 200 && context.Response.StatusCode < 400)"
        remaining-calls-header-name="X-Calls-Left" />
    <quota-by-key calls="5000" renewal-period="86400"
        counter-key="@(context.Request.Headers.GetValueOrDefault("X-Tenant", ""))" />
  </inbound>
  <outbound>
    <base />
  </outbound>
</policies>
