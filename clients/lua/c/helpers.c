/* What compiled code calls for work that is too long to inline. `natives.rs` declares each.
   A value comes as its tag and its bits. Unless it says so, a helper runs no Lua code, and gives up
   before it has changed anything where the interpreter would run some. */

#define VALUE(tag, bits) ((TValue){.value_.i = (bits), .tt_ = cast_byte(tag)})

/* In the order of `Builtin`. */
const lua_CFunction phinch_builtins[] = {
  math_sqrt, math_sin, math_cos, math_floor, math_abs, math_min, math_max, str_byte, str_sub,
  luaB_type, luaB_setmetatable, tinsert, luaB_next, ipairsaux,
};

/* `object[key]`, through the tables that `__index` names. */
const TValue *phinch_get(lua_State *L, int object_tag, lua_Integer object_bits, int key_tag, lua_Integer key_bits) {
  const TValue first = VALUE(object_tag, object_bits), key = VALUE(key_tag, key_bits), *object = &first;
  for (int hops = 0; hops < 16; hops++) {
    if (ttistable(object)) {
      Table *table = hvalue(object);
      const TValue *slot = ttisshrstring(&key) ? luaH_getshortstr(table, tsvalue(&key)) : luaH_get(table, &key);
      if (!isempty(slot)) return slot;
      object = fasttm(L, table->metatable, TM_INDEX);
      if (!object) return &G(L)->nilvalue;
    } else {
      object = luaT_gettmbyobj(L, object, TM_INDEX);
    }
    if (!ttistable(object)) break;
  }
  return NULL;
}

/* `table[key] = value`. It may allocate. */
bool phinch_set(lua_State *L, Table *table, int key_tag, lua_Integer key_bits, int tag, lua_Integer bits) {
  TValue key = VALUE(key_tag, key_bits), value = VALUE(tag, bits);
  const TValue *slot = ttisshrstring(&key) ? luaH_getshortstr(table, tsvalue(&key)) : luaH_get(table, &key);
  if (isempty(slot)) {
    bool is_error = ttisnil(&key) || (ttisfloat(&key) && luai_numisnan(fltvalue(&key)));
    if (is_error || fasttm(L, table->metatable, TM_NEWINDEX)) return false;
  }
  L->top.p = L->ci->top.p;
  luaH_finishset(L, table, &key, slot, &value);
  invalidateTMcache(table);
  luaC_barrierback(L, obj2gco(table), &value);
  return true;
}

/* `#table`, or -1. */
lua_Integer phinch_length(lua_State *L, Table *table) {
  return fasttm(L, table->metatable, TM_LEN) ? -1 : l_castU2S(luaH_getn(table));
}

/* Writes the key after this one, and its value, or two nils. */
bool phinch_next(lua_State *L, Table *table, int tag, lua_Integer bits, StkId results) {
  const TValue key = VALUE(tag, bits);
  unsigned *hint = &G(L)->link.next_node, node = *hint, nodes = sizenode(table);
  unsigned size = luaH_realasize(table);
  if (ttisnil(&key) || (ttisinteger(&key) && l_castS2U(bits) - 1 < size)) {
    for (unsigned index = ttisnil(&key) ? 0 : cast_uint(bits); index < size; index++) {
      if (isempty(&table->array[index])) continue;
      setivalue(s2v(results), index + 1);
      setobj2s(L, results + 1, &table->array[index]);
      return true;
    }
    node = 0;
  } else if (node < nodes && equalkey(&key, gnode(table, node), 0)) {
    node++;
  } else {
    const TValue *slot = getgeneric(table, &key, 1);
    if (isabstkey(slot)) return false;
    node = cast_uint(nodefromval(slot) - gnode(table, 0)) + 1;
  }
  while (node < nodes && isempty(gval(gnode(table, node)))) node++;
  *hint = node;
  if (node < nodes) {
    getnodekey(L, s2v(results), gnode(table, node));
    setobj2s(L, results + 1, gval(gnode(table, node)));
  } else {
    setnilvalue(s2v(results));
    setnilvalue(s2v(results + 1));
  }
  return true;
}

/* For a table that has no metatable yet. */
void phinch_set_metatable(lua_State *L, Table *table, Table *metatable) {
  table->metatable = metatable;
  luaC_objbarrier(L, table, metatable);
  luaC_checkfinalizer(L, obj2gco(table), metatable);
}

/* A black table or upvalue has been given an object. */
void phinch_barrier(lua_State *L, GCObject *owner, GCObject *object) {
  if (!iswhite(object)) return;
  if (owner->tt == LUA_VTABLE) luaC_barrierback_(L, owner);
  else luaC_barrier_(L, owner, object);
}

void phinch_close_upvalues(lua_State *L, StkId level) {
  luaF_closeupval(L, level);
}

double phinch_modulo(double left, double right) {
  return luaV_modf(NULL, left, right);
}

/* The next three give up if the stack would have to grow. */

bool phinch_prepare_varargs(lua_State *L, CallInfo *ci) {
  const Proto *p = ci_func(ci)->p;
  if (L->stack_last.p - L->top.p <= p->maxstacksize + 1) return false;
  luaT_adjustvarargs(L, p->numparams, ci, p);
  return true;
}

bool phinch_varargs(lua_State *L, StkId to, int count) {
  L->top.p = L->ci->top.p;
  if (L->stack_last.p - L->top.p <= L->ci->u.l.nextraargs) return false;
  luaT_getvarargs(L, L->ci, to, count);
  return true;
}

/* How far a function's frame has moved up, past its extra arguments. */
static int shift_of(const CallInfo *ci) {
  const Proto *p = ci_func(ci)->p;
  return p->is_vararg ? ci->u.l.nextraargs + p->numparams + 1 : 0;
}

/* For a callee in Lua, whose arguments end at the top. */
bool phinch_replace_frame(lua_State *L, StkId function) {
  if (!ttisLclosure(s2v(function)) || L->stack_last.p - L->top.p <= clLvalue(s2v(function))->p->maxstacksize) return false;
  luaD_pretailcall(L, L->ci, function, cast_int(L->top.p - function), shift_of(L->ci));
  return true;
}

/* The results end at the top. */
void phinch_return(lua_State *L, StkId first) {
  CallInfo *ci = L->ci;
  moveresults(L, ci->func.p - shift_of(ci), cast_int(L->top.p - first), ci->nresults);
  L->ci = ci->previous;
}

/* The next four make an object in the register `to`, which is the last that is in use. */

void phinch_new_table(lua_State *L, StkId to, unsigned elements, unsigned nodes) {
  L->top.p = to + 1;
  Table *table = luaH_new(L);
  sethvalue2s(L, to, table);
  if (elements || nodes) luaH_resize(L, table, elements, nodes);
}

void phinch_new_closure(lua_State *L, StkId to, Proto *p) {
  L->top.p = L->ci->top.p;
  pushclosure(L, p, ci_func(L->ci)->upvals, L->ci->func.p + 1, to);
}

bool phinch_concatenate(lua_State *L, StkId to, int count) {
  for (int index = 0; index < count; index++)
    if (!ttisstring(s2v(to + index)) && !cvt2str(s2v(to + index))) return false;
  L->top.p = to + count;
  luaV_concat(L, count);
  return true;
}

/* The string is in the register after `to`. */
void phinch_substring(lua_State *L, StkId to, lua_Integer from, lua_Integer until) {
  const TString *string = tsvalue(s2v(to + 1));
  size_t length = tsslen(string), first = posrelatI(from, length);
  lua_Integer last = until < 0 ? (lua_Integer)length + until + 1 : until;
  size_t end = last < 0 ? 0 : l_castS2U(last) < length ? (size_t)last : length;
  L->top.p = to + 2;
  TString *part = first <= end ? luaS_newlstr(L, getstr(string) + first - 1, end - first + 1) : luaS_newliteral(L, "");
  setsvalue2s(L, to, part);
}

/* The rest may run Lua code. */

void phinch_collect(lua_State *L, StkId last) {
  L->top.p = last + 1;
  luaC_step(L);
}

CallInfo *phinch_precall(lua_State *L, StkId function, int results) {
  return luaD_precall(L, function, results);
}

void phinch_close_later(lua_State *L, StkId variable) {
  L->top.p = L->ci->top.p;
  luaF_newtbcupval(L, variable);
}
