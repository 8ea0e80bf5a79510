<!-- Tokens for each subscription, by its product, and a bound on the calls in flight. -->
<policies>
  <inbound>
    <base />
    <set-variable name="caller" value="@(context.Subscription.Id)" />
    <choose>
      <when condition="@(context.Product.Name == "Gold")">
        <llm-token-limit counter-key="@((string)context.Variables["caller"])"
            tokens-per-minute="50000" estimate-prompt-tokens="true" />
      </when>
      <otherwise>
        <llm-token-limit counter-key="@((string)context.Variables["caller"])"
            tokens-per-minute="2000" token-quota="1000000" token-quota-period="Monthly" estimate-prompt-tokens="true" />
      </otherwise>
    </choose>
  </inbound>
  <backend>
    <limit-concurrency key="backend" max-count="200">
      <forward-request timeout="300" />
    </limit-concurrency>
  </backend>
</policies>
