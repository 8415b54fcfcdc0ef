function on_request(request)
  if request:header("x-block") then return request:reject(403, "blocked") end
  request:set("temperature", 0)
end
