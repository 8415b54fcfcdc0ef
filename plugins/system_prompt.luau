-- Puts a system prompt ahead of the conversation, chosen by tenant.
-- settings: { tenants: { shop: "You work for the shop." }, default: "Be brief." }

function on_request(request: Request)
  local prompt = (settings.tenants or {})[request:tenant() or ""] or settings.default
  if prompt then request:insert(1, "system", prompt) end
end
