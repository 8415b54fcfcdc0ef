-- Refuses a request that holds any of the phrases, anywhere. ASCII letters match in either case.
-- settings: { phrases: [project falcon, 内部资料], message: "That topic is off limits." }

assert(type(settings.phrases) == "table", "give `settings.phrases`: a list of what to block")

local phrases = {}
for _, phrase in settings.phrases do
  table.insert(phrases, string.lower(tostring(phrase)))
end

function on_request(request: Request)
  for _, text in request:texts() do
    local lower = string.lower(text)
    for _, phrase in phrases do
      if string.find(lower, phrase, 1, true) then
        metrics.count("blocked")
        return request:reject(403, settings.message or "The request holds a blocked phrase. Remove it.")
      end
    end
  end
end
