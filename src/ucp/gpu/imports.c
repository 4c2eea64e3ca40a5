/* The peer's buffers that are mapped here. They are known by id, so none is ever stale. */
#include "internal.h"

/* A program may use a buffer from several contexts. */
#define IMPORTS_MAX (4 * UCP_GPU_EXPORTS_MAX)

ucp_gpu_import_t *ucp_gpu_find_import(ucp_gpu_peer_t *state, uint64_t id, uct_gpu_home_t *home)
{
    struct ucp_gpu_import_key key;
    ucp_gpu_import_t *import;

    memset(&key, 0, sizeof(key));
    key.id = id;
    key.home = home;
    HASH_FIND(hh, state->imports, &key, sizeof(key), import);
    return import;
}

/* The mapping that is in the way has usually just been retired. */
static ucs_status_t open_import(ucp_worker_t *worker, ucp_gpu_import_t *import,
                                const uct_gpu_ticket_t *ticket, int fd, ucs_reason_t *why)
{
    ucs_status_t status = uct_gpu->import(import->key.home, ticket, fd, &import->mapping, why);

    if (status == UCS_ERR_BUSY && import->mapping == NULL && worker->in_user_call &&
        ucp_gpu_close_retired()) {
        status = uct_gpu->import(import->key.home, ticket, fd, &import->mapping, why);
    }
    if (status != UCS_OK && import->mapping != NULL) {
        ucp_gpu_retire_import(worker, import->mapping);
        import->mapping = NULL;
    }
    return status;
}

static void discard(ucp_gpu_peer_t *state, ucp_gpu_import_t *import)
{
    HASH_DELETE(hh, state->imports, import);
    free(import);
}

ucp_gpu_import_t *ucp_gpu_add_import(ucp_gpu_peer_t *state, const uct_gpu_ticket_t *ticket,
                                     uct_gpu_home_t *home, int fd, bool *wants_descriptor)
{
    ucp_gpu_import_t *import =
        HASH_COUNT(state->imports) < IMPORTS_MAX ? calloc(1, sizeof(*import)) : NULL;
    ucs_status_t status;
    ucs_reason_t why;

    if (import != NULL) {
        import->key.id = ticket->id;
        import->key.home = home;
        HASH_ADD(hh, state->imports, key, sizeof(import->key), import);
    }
    if (import == NULL || ucs_hash_add_failed(import)) {
        free(import);
        ucp_gpu_note_refusal(state, UCP_GPU_IPC, UCP_GPU_SHARED_STAGING,
                             "there is no room for another mapping");
        return NULL;
    }
    import->base = ticket->base;
    import->size = ticket->size;
    import->references = 1;
    status = open_import(state->peer->worker, import, ticket, fd, &why);
    /* Another thread has just closed the pool that it was to share. */
    if (status == UCS_ERR_NO_ELEM && wants_descriptor != NULL) {
        *wants_descriptor = true;
        discard(state, import);
        return NULL;
    }
    /* That passes, so only this payload is staged. Only an open window makes it last. */
    if (status == UCS_ERR_BUSY) {
        state->paths[UCP_GPU_IPC].refusal = why;
        if (ucp_gpu_has_windows()) {
            ucp_gpu_note_refusal(state, UCP_GPU_IPC, UCP_GPU_SHARED_STAGING,
                                 "a freed buffer's mapping is in its way, and cannot be closed "
                                 "while a window is open");
        }
        discard(state, import);
        return NULL;
    }
    if (status != UCS_OK) {
        ucp_gpu_note_refusal(state, UCP_GPU_IPC, UCP_GPU_SHARED_STAGING, why.text);
    }
    return import;
}

char *ucp_gpu_borrow(ucp_gpu_peer_t *state, ucp_gpu_import_t *import)
{
    ucs_reason_t why;
    char *base;

    if (import->mapping == NULL) {
        return NULL;
    }
    if (uct_gpu->borrow(import->mapping, &base, &why) != UCS_OK) {
        ucp_gpu_note_refusal(state, UCP_GPU_IPC, UCP_GPU_SHARED_STAGING, why.text);
        return NULL;
    }
    import->references++;
    return base;
}

static void unref(ucp_worker_t *worker, ucp_gpu_import_t *import)
{
    if (--import->references != 0) {
        return;
    }
    if (import->mapping != NULL) {
        ucp_gpu_retire_import(worker, import->mapping);
    }
    free(import);
}

void ucp_gpu_give_back(ucp_worker_t *worker, ucp_gpu_import_t *import)
{
    uct_gpu->give_back(import->mapping);
    unref(worker, import);
}

void ucp_gpu_handle_forget(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                           UCS_UNUSED const void *payload)
{
    ucp_gpu_peer_t *state = peer->gpu;
    ucp_gpu_import_t *next;

    for (ucp_gpu_import_t *import = state != NULL ? state->imports : NULL; import != NULL;
         import = next) {
        next = import->hh.next;
        if (import->key.id == frame->named.id) {
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed entry has left the table */
            HASH_DELETE(hh, state->imports, import);
            unref(peer->worker, import);
        }
    }
}

void ucp_gpu_drop_imports(ucp_gpu_peer_t *state)
{
    ucp_gpu_import_t *import = state->imports;

    HASH_CLEAR(hh, state->imports);
    while (import != NULL) {
        ucp_gpu_import_t *next = import->hh.next;

        unref(state->peer->worker, import);
        import = next;
    }
}
