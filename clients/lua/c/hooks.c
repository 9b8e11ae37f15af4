/* The ways between the interpreter and compiled code. */

#define PHINCH_HOOKS
#include "lua.c"

#include "helpers.c"

/* Compiled calls take the machine's stack, which Lua's own do not. Past this much, the deeper half of
   the compiled frames leave theirs to the interpreter. */
#define STACK_BYTES (512 * 1024)
/* More than any compiled frame takes. Phinch's own trap must never fire, since it would drop Lua's C frames. */
#define STACK_MARGIN (64 * 1024)
#define STACK_POINTER ((uintptr_t)__builtin_frame_address(0))

int phinch_uncompiled(lua_State *L, CallInfo *ci) {
  UNUSED(L);
  UNUSED(ci);
  return PHINCH_UNCOMPILED;
}

static void phinch_new_proto(lua_State *L, Proto *p) {
  p->entry = phinch_uncompiled;
  p->unit = NULL;
  p->ticks = G(L)->link.jit ? G(L)->link.threshold : INT_MAX;
  p->is_recording = false;
}

static void phinch_free_proto(lua_State *L, Proto *p) {
  if (p->unit) phinch_forget(G(L)->link.jit, p->unit);
}

static void phinch_interrupt(CallInfo *ci) {
  if (isLua(ci)) ci->u.l.trap = 1;
}

/* Prepares the link of a new state. */
struct phinch_Link *phinch_link(lua_State *L) {
  global_State *g = G(L);
  g->link.debt = &g->GCdebt;
  g->link.string_metatable = &g->mt[LUA_TSTRING];
  g->link.index_name = g->tmname[TM_INDEX];
  for (int type = 0; type < LUA_NUMTYPES; type++) {
    TString *name = g->link.type_names[type] = luaS_new(L, ttypename(type));
    /* Any other is a reserved word or a repetition, and is never collected either. */
    if (g->allgc == obj2gco(name)) luaC_fix(L, obj2gco(name));
  }
  return &g->link;
}

/* The gate leads here. All of Lua runs below one call of Phinch's program, in a native function, from
   where compiled code can be called like C. */
void phinch_host(Pfunc f, lua_State *L, void *ud) {
  const uintptr_t wanted = STACK_POINTER - STACK_BYTES, least = phinch_stack_floor(G(L)->link.jit) + STACK_MARGIN;
  G(L)->link.stack_limit = wanted > least ? wanted : least;
  f(L, ud);
}

static void phinch_protected(lua_State *L, Pfunc f, void *ud) {
  const struct phinch_Link *link = &G(L)->link;
  const uint64_t arguments[] = {(uintptr_t)f, (uintptr_t)L, (uintptr_t)ud};
  /* The gate refuses only if the stack is nearly full, and then all is interpreted. */
  if (!link->gate || link->stack_limit || !link->gate->call(link->gate, arguments, NULL)) f(L, ud);
}

/* The interpreter is at the start of a hot function, or of one of its loops. */
static int phinch_enter(lua_State *L, CallInfo *ci) {
  struct phinch_Link *link = &G(L)->link;
  const Proto *p = ci_func(ci)->p;
  phinch_Code code = p->entry;
  if (!link->stack_limit || STACK_POINTER < link->stack_limit) return PHINCH_LEFT;
  if (code == phinch_uncompiled || ci->u.l.savedpc != p->code) code = phinch_visit(link->jit, ci);
  if (!code) return PHINCH_LEFT;
  link->entries++;
  return code(L, ci);
}

/* Has the interpreter finish a callee of compiled code, unless the caller had better leave too. */
bool phinch_finish(lua_State *L, CallInfo *callee) {
  if (STACK_POINTER < G(L)->link.stack_limit + STACK_BYTES / 2) return false;
  callee->callstatus |= CIST_FRESH;
  luaV_execute(L, L->ci);
  return true;
}

/* Runs the instruction at the frame's saved position by the interpreter's own text, and saves the next. */
#undef vmdispatch
#undef vmcase
#undef vmbreak
#undef PHINCH_LOOP
#define vmdispatch(opcode) switch (opcode)
#define vmcase(opcode) case opcode:
#define vmbreak break
#define PHINCH_LOOP {}

void phinch_step(lua_State *L, CallInfo *ci) {
  LClosure *cl = ci_func(ci);
  TValue *k = cl->p->k;
  StkId base = ci->func.p + 1;
  const Instruction *pc = ci->u.l.savedpc;
  int trap = 0;
  /* Arithmetic skips the call of its metamethod only if it succeeds. */
  do {
    Instruction i = *pc++;
#include "instructions.inc"
  } while (testMMMode(GET_OPCODE(*pc)));
  ci->u.l.savedpc = pc;
 startfunc:
 returning:;
}

/* For a test of `layout.rs`. */
const size_t phinch_sizes[] = {
  sizeof(lua_State), sizeof(CallInfo), sizeof(Proto), sizeof(Table), sizeof(Node), sizeof(TValue),
  sizeof(StackValue), sizeof(LocVar), sizeof(Upvaldesc), sizeof(struct phinch_Link),
};
