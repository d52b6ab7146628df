-- Takes one unit from each limit in KEYS. ARGV is the window in milliseconds, then each limit's size.
-- A key lists the times of the latest calls, newest first, and never more than the limit's size.
-- Returns for each key whether it refused, and the milliseconds until it would grant the same claim.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local window = tonumber(ARGV[1])
local verdicts = {}
for place, key in ipairs(KEYS) do
  local most = tonumber(ARGV[place + 1])
  local length = redis.call('LPUSH', key, now)
  local refused, full_for = 0, 0
  if length > most then
    if redis.call('LINDEX', key, most) + window > now then refused = 1 end
    redis.call('LTRIM', key, 0, most - 1)
  end
  local left = redis.call('LINDEX', key, -1) + window - now
  if left <= 0 then
    -- Two for each one added, so that a high limit keeps little more than a window's calls.
    redis.call('RPOP', key)
    if redis.call('LINDEX', key, -1) + window <= now then redis.call('RPOP', key) end
  elseif length >= most then
    full_for = left
  end
  redis.call('PEXPIRE', key, window)
  verdicts[place] = { refused, full_for }
end
return verdicts
