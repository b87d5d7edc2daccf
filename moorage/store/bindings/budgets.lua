-- A namespace is an account too: its budgets say what is free, and its placed bindings use it.
-- `use` maps a namespace to amounts, and `budgets` to its quotas by name, as budgets.py has them.
-- `uses` has each binding's part. It is not in the record, which an earlier release deletes whole.
-- uses: bindings/queues

local USE, USES, BUDGETS = prefix .. 'use', prefix .. 'uses', prefix .. 'budgets'
local namespaces = {}

local function namespace_of(key)
  local name = key:match('^(.-)/') or ''
  namespaces[name] = namespaces[name] or
    {use = decode_list(call('HGET', USE, name)), budgets = decode_list(call('HGET', BUDGETS, name))}
  return namespaces[name]
end

-- Names a budget that the binding's namespace would pass, if it used `more`.
local function budget_in_the_way(key, more)
  local namespace = namespace_of(key)
  for name, budget in pairs(namespace.budgets) do
    for resource, limit in pairs(budget.limits) do
      local amount = more[resource] or 0
      if amount > 0 and (namespace.use[resource] or 0) + amount > tonumber(limit) then
        return resource .. ' of the budget ' .. name
      end
    end
  end
end

local function add_use(key, amounts, sign)
  local namespace = namespace_of(key)
  for resource, amount in pairs(amounts) do
    local total = (namespace.use[resource] or 0) + sign * amount
    namespace.use[resource] = total > 0 and total or nil
    namespace.changed, namespace.fell = true, namespace.fell or sign * amount < 0
  end
end

local function save_use()
  -- Where nothing has been decided yet, no earlier release has placed anything uncounted.
  if call('EXISTS', prefix .. 'outcomes') == 0 then call('HSET', STATE, 'all_counted', '1') end
  for name, namespace in pairs(namespaces) do
    if namespace.changed and namespace.use.pods then
      local amounts = {}
      for resource, amount in pairs(namespace.use) do
        append(amounts, cjson.encode(resource) .. string.format(':%.0f', amount))
      end
      call('HSET', USE, name, '{' .. table.concat(amounts, ',') .. '}')
    elseif namespace.changed then
      call('HDEL', USE, name)
    end
    if namespace.fell and next(namespace.budgets) then signal('budget/' .. name) end
  end
  namespaces = {}
end

-- For a binding that is deleted or has finished.
local function release_use(key)
  local use = call('HGET', USES, key)
  if not use then return end
  call('HDEL', USES, key)
  add_use(key, cjson.decode(use), -1)
  save_use()
end

-- `event` is from `budget_instruction`. With no `budget`, that of this name is deleted.
local function put_budget(event)
  local budgets = decode_list(call('HGET', BUDGETS, event.namespace))
  local old, new = budgets[event.name], event.budget
  if (old and old.object) == (new and new.object) then return end
  budgets[event.name] = new
  if next(budgets) then
    call('HSET', BUDGETS, event.namespace, cjson.encode(budgets))
  else
    call('HDEL', BUDGETS, event.namespace)
  end
  signal('budget/' .. event.namespace)
  -- Bindings that an earlier release placed are counted once a wave has looked at them.
  if call('HSETNX', STATE, 'all_counted', '1') == 1 then wake_all(prefix .. 'bindings', PENDING) end
end
