-- For wrk with one thread: posts each line of a file in turn, and prints the result as JSON.

local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds; long microseconds; } moment;
  int gettimeofday(moment *, void *);
]]
local moment = ffi.new("moment")

local function now()
  ffi.C.gettimeofday(moment, nil)
  return tonumber(moment.seconds) + tonumber(moment.microseconds) / 1e6
end

local worker
local requests, sent, started = {}, 0, 0
-- Global, so that `done` can read them.
answered, refused, elapsed = 0, 0, 0

function setup(thread)
  worker = thread
end

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
  started = now()
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status)
  if status < 200 or status > 299 then
    refused = refused + 1
  else
    answered = answered + 1
    -- The clock stops at the last reply. Counting the wait for unfinished requests would
    -- understate the slower service.
    elapsed = now() - started
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"answered": %d, "refused": %d, "broken": %d, "seconds": %f, "p50": %d, "p99": %d, "max": %d}',
    worker:get("answered"), worker:get("refused"),
    errors.connect + errors.read + errors.write + errors.timeout, worker:get("elapsed"),
    latency:percentile(50), latency:percentile(99), latency.max))
end
