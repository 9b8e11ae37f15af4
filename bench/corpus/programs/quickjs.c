/* Evaluates the JavaScript on standard input, with the global `size` set to SIZE. */
#include "common.h"
#include "quickjs.h"

static void run_script(int size) {
    static char script[1 << 16];
    size_t length = fread(script, 1, sizeof script - 1, stdin);
    JSContext *context = JS_NewContext(JS_NewRuntime());
    JS_SetPropertyStr(context, JS_GetGlobalObject(context), "size", JS_NewInt32(context, size));
    JSValue result = JS_Eval(context, script, length, "script", JS_EVAL_TYPE_GLOBAL);
    if (JS_IsException(result)) fail(JS_ToCString(context, JS_GetException(context)));
    const char *text = JS_ToCString(context, result);
    puts(text);
    absorb(text, strlen(text));
}

int main(int argc, char **argv) {
    static const Workload workloads[] = {{"script", run_script}};
    return dispatch(workloads, COUNT(workloads), argc, argv);
}
