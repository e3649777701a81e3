// A plugin whose backend breaks a rule that only C can: it writes to its input. The test kit must say so.
#include <string.h>

#include <pteron.h>

static pteron_status init(void *user, pteron_init *init) {
    (void)user;
    init->input_count = 1;
    return PTERON_OK;
}

static pteron_status execute(void *delegate, pteron_call *call) {
    (void)delegate;
    memset(call->args[0].tensor.data, 0, call->args[0].tensor.bytes);
    return PTERON_OK;
}

PTERON_PLUGIN_ENTRY {
    static const pteron_backend backend = {
        .version = PTERON_TABLE_VERSION, .id = "ChainBackend", .init = init, .execute = execute};
    static const pteron_backend *const backends[] = {&backend};
    static const pteron_plugin plugin = {PTERON_TABLE_VERSION, backends, 1, NULL, 0};
    return &plugin;
}
