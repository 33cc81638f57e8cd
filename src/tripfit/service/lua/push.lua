-- Merge one worker's changes into what all share. Sending anything twice changes nothing.
-- ARGV: prefix, writer, seconds to keep its mark, the number of offers, then
--   for each offer: field, value (starting with its time in 16 digits), check-in day or 0
--   for each drawer: key, drawer, cap, seconds to keep it, the number of entries, the entries
-- Returns the writer's mark, which counts its pushes: a lower one than expected means a loss.
local prefix, mark_key = ARGV[1], ARGV[1] .. 'writer:' .. ARGV[2]
local drawers_start = 5 + 3 * ARGV[4]

if drawers_start > 5 then
  -- Versions follow the clock, so that they go on rising after Redis restarts from an old dump.
  local time = redis.call('TIME')
  local last = redis.call('ZRANGE', prefix .. 'offer-versions', -1, -1, 'WITHSCORES')[2]
  local version = math.max(time[1] * 1e6 + time[2], tonumber(last or 0))
  for i = 5, drawers_start - 1, 3 do
    local field, stamped, check_in = unpack(ARGV, i, i + 2)
    local held = redis.call('HGET', prefix .. 'offers', field)
    if not held or tonumber(held:sub(1, 16)) < tonumber(stamped:sub(1, 16)) then
      version = version + 1
      redis.call('HSET', prefix .. 'offers', field, stamped)
      redis.call('ZADD', prefix .. 'offer-versions', string.format('%.0f', version), field)
      if check_in ~= '0' then redis.call('ZADD', prefix .. 'offer-days', check_in, field) end
    end
  end
end

local i = drawers_start
while i <= #ARGV do
  local key, drawer, cap, seconds, entries = unpack(ARGV, i, i + 4)
  local name = prefix .. drawer .. key
  for entry = i + 5, i + 4 + entries do redis.call('ZADD', name, 0, ARGV[entry]) end
  redis.call('ZREMRANGEBYRANK', name, 0, -cap - 1)
  for other = 0, 2 do redis.call('EXPIRE', prefix .. other .. key, seconds) end
  i = i + 5 + entries
end

local mark = redis.call('INCR', mark_key)
redis.call('EXPIRE', mark_key, ARGV[3])
return mark
