/* What build.rs puts into Lua's source. `layout.rs` mirrors these types. */

#include <stdbool.h>
#include <stdint.h>

#include "lua.h"

struct CallInfo;
struct Proto;

/* How compiled code ends. */
enum phinch_Status {
  PHINCH_RETURNED,   /* Its function has returned. */
  PHINCH_LEFT,       /* The interpreter is to go on with the innermost frame. */
  PHINCH_UNCOMPILED  /* The same, and that frame has not started. */
};

typedef int (*phinch_Code)(lua_State *, struct CallInfo *);

struct phinch_mark { void *words[3]; };

/* Phinch's `BareEntry`. */
struct phinch_entry {
  bool (*call)(const struct phinch_entry *, const uint64_t *, uint64_t *);
  void (*mark)(const struct phinch_entry *, struct phinch_mark *);
  void (*rewind)(const struct phinch_entry *, const struct phinch_mark *);
};

/* What one Lua and its JIT know of each other. */
struct phinch_Link {
  void *jit;
  const struct phinch_entry *gate;
  uintptr_t stack_limit;  /* 0 while nothing has come through the gate. */
  uint64_t entries;
  ptrdiff_t *debt;
  struct Table **string_metatable;
  struct TString *index_name;
  struct TString *type_names[LUA_NUMTYPES];
  int threshold;
  unsigned next_node;  /* Where `next` last found a key. */
};

#define PHINCH_PROTO_FIELDS \
  phinch_Code entry; \
  void *unit; \
  int ticks; \
  bool is_recording;

static void phinch_new_proto(lua_State *L, struct Proto *p);
static void phinch_free_proto(lua_State *L, struct Proto *p);
static void phinch_protected(lua_State *L, void (*f)(lua_State *, void *), void *ud);
static void phinch_interrupt(struct CallInfo *ci);
static int phinch_enter(lua_State *L, struct CallInfo *ci);

/* In `jit.rs`. */
phinch_Code phinch_visit(void *jit, struct CallInfo *ci);
void phinch_record(void *jit, struct CallInfo *ci, const uint32_t *pc);
uintptr_t phinch_stack_floor(void *jit);
void phinch_forget(void *jit, void *unit);

/* Errors and yields jump over compiled frames, which hold nothing that is not on Lua's stack. */
#define PHINCH_MARK \
  struct phinch_mark mark; \
  const struct phinch_entry *const gate = G(L)->link.gate; \
  const uintptr_t stack_limit = G(L)->link.stack_limit; \
  if (gate) gate->mark(gate, &mark);

#define PHINCH_REWIND \
  if (gate && lj.status != LUA_OK) gate->rewind(gate, &mark); \
  G(L)->link.stack_limit = stack_limit;

/* Counts a call or a trip. A debug hook keeps all code in the interpreter. */
#define PHINCH_IS_HOT(p) ((p)->ticks > 0 ? ((p)->ticks--, false) : !L->hookmask)

#define PHINCH_START \
  if (PHINCH_IS_HOT(ci_func(ci)->p) && ci->u.l.savedpc == ci_func(ci)->p->code) { \
    int status; \
   hot: \
    status = phinch_enter(L, ci); \
    trap = L->hookmask; \
    if (status == PHINCH_RETURNED) goto ret; \
    ci = L->ci; \
    if (status == PHINCH_UNCOMPILED) goto startfunc; \
  }

#define PHINCH_LOOP { if (PHINCH_IS_HOT(cl->p)) { ci->u.l.savedpc = pc; goto hot; } }

/* Recording borrows the interpreter's stop for debug hooks, so it costs nothing while it is off. */
#define PHINCH_RESUME if (l_unlikely(cl->p->is_recording) && !L->hookmask) trap = ci->u.l.trap = 1;

#define PHINCH_RECORD \
  if (p->is_recording && !mask) { \
    phinch_record(G(L)->link.jit, ci, pc); \
    return 1; \
  }
