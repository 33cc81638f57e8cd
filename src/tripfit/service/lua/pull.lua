-- Everything that a request needs from the other workers, in one round trip.
-- ARGV: prefix, writer, seconds to keep its mark, the last offer version seen, page size, keys...
-- Returns the writer's mark, the new offers with the last one's version, and the drawers.
local prefix, mark_key = ARGV[1], ARGV[1] .. 'writer:' .. ARGV[2]
local mark = tonumber(redis.call('GETEX', mark_key, 'EX', ARGV[3]) or 0)

local version, offers = ARGV[4], {}
local changed = redis.call(
  'ZRANGEBYSCORE', prefix .. 'offer-versions', '(' .. version, '+inf', 'WITHSCORES',
  'LIMIT', 0, ARGV[5])
for i = 1, #changed, 2 do
  offers[#offers + 1] = redis.call('HGET', prefix .. 'offers', changed[i]) or ''
  version = changed[i + 1]
end

local drawers, seen = {}, {}
local function fetch(key, hops)
  if seen[key] then return end
  seen[key] = true
  local entries
  for drawer = 0, 2 do
    entries = redis.call('ZRANGE', prefix .. drawer .. key, 0, -1)
    if #entries > 0 then drawers[#drawers + 1] = {key, drawer, entries} end
  end
  -- The last drawer has the links: from a session to its one user, from a user to their sessions.
  local kind = key:sub(1, 1)
  for _, link in ipairs(hops > 0 and entries or {}) do
    local id = link:sub(21)
    if kind == 'u' then
      fetch('s' .. id, 0)
    elseif #entries <= 4 then
      fetch('u' .. id, 1)
      fetch('t' .. id, 0)
    end
  end
end
for i = 6, #ARGV do fetch(ARGV[i], 1) end

return {mark, version, offers, drawers}
