-- How many of the times in the list KEYS[1], newest first, lie within the last ARGV[1] milliseconds.
local clock = redis.call('TIME')
local since = clock[1] * 1000 + math.floor(clock[2] / 1000) - ARGV[1]
local low, high = 0, redis.call('LLEN', KEYS[1])
while low < high do
  local middle = math.floor((low + high) / 2)
  if tonumber(redis.call('LINDEX', KEYS[1], middle)) > since then low = middle + 1 else high = middle end
end
return low
