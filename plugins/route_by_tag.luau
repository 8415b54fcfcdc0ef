-- Sends a request to another route by its tag: the header `x-tag`, or else `metadata.tag` in the body.
-- settings: { routes: { code: coder, batch: cheap }, header: x-tag }

assert(type(settings.routes) == "table", "give `settings.routes`: the model for each tag")

function on_request(request: Request)
  local tag = request:header(settings.header or "x-tag")
  if not tag then
    local metadata = request:get("metadata")
    tag = if type(metadata) == "table" then metadata.tag else nil
  end
  local model = tag and settings.routes[tag]
  if model then
    request:note(`routed to {model}`)
    request:route(model)
  end
end
