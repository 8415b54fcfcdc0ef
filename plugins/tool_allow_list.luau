-- Refuses a request that offers the model a tool which is not listed. A provider's own tool goes by its type.
-- settings: { tools: [get_weather, web_search] }

assert(type(settings.tools) == "table", "give `settings.tools`: a list of the tools to allow")

function on_request(request: Request)
  for _, name in request:tools() do
    if not table.find(settings.tools, name) then
      return request:reject(403, `The tool "{name}" is not allowed. Remove it from the request.`)
    end
  end
end
