"""Counts the entries that were trimmed or deleted from a Redis stream before a group read them.

Redis keeps no record of them. So the group's `entries-read` is kept at the number of entries that
are accounted for, as delivered or as lost. Any other entry that is not waiting is a new loss.
"""

from typing import Any

FIND_GROUP = """
local function named(pairs)
  local fields = {}
  for i = 1, #pairs, 2 do fields[pairs[i]] = pairs[i + 1] end
  return fields
end
local last, read
for _, pairs in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local group = named(pairs)
  if group['name'] == ARGV[1] then
    last, read = group['last-delivered-id'], group['entries-read']
  end
end
local function account_for(count)
  redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], last, 'ENTRIESREAD', count)
  read = count
end
"""

# Returns the new losses, the entries accounted for (nil if unknown), and at most how many wait.
# Counting those that wait would mean reading them, so gaps show once the group has caught up.
COUNT_LOST = f"""{FIND_GROUP}
if not last then return {{0, false, 0}} end
local stream = named(redis.call('XINFO', 'STREAM', KEYS[1]))
local caught_up = #redis.call('XRANGE', KEYS[1], '(' .. last, '+', 'COUNT', 1) == 0
local waiting = caught_up and 0 or stream['length']
local past, lost = stream['entries-added'] - waiting, 0
if read and past > read then
  lost = past - read
  account_for(past)
elseif not read and (caught_up or last == '0-0') then
  account_for(past)
end
return {{lost, read, math.min(waiting, stream['entries-added'] - (read or 0))}}
"""

# It does nothing if another consumer has moved the group since.
SET_ACCOUNTED = f"""{FIND_GROUP}
if last == ARGV[2] and (read or -1) == tonumber(ARGV[3]) then account_for(ARGV[4]) end
"""


def count_delivered(
    client: Any, key: str, group: str, groups: list[dict[str, Any]], accounted: int
) -> None:
    """Corrects the counter after a read. Near a deleted entry, Redis drops it or moves it on.

    `groups` is the answer to XINFO GROUPS in the read's own transaction.
    """
    state = next(each for each in groups if each["name"] == group.encode())
    if (read := state["entries-read"]) != accounted:
        seen = (state["last-delivered-id"], -1 if read is None else read)
        client.eval(SET_ACCOUNTED, 1, key, group, *seen, accounted)
