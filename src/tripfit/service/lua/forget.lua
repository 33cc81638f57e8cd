-- Drop some of the offers for check-ins that have passed.
-- ARGV: prefix, two that are not used here, the first day to keep, page size
local prefix = ARGV[1]
local past = redis.call(
  'ZRANGEBYSCORE', prefix .. 'offer-days', 0, '(' .. ARGV[4], 'LIMIT', 0, ARGV[5])
if #past > 0 then
  redis.call('ZREM', prefix .. 'offer-days', unpack(past))
  redis.call('ZREM', prefix .. 'offer-versions', unpack(past))
  redis.call('HDEL', prefix .. 'offers', unpack(past))
end
return #past
