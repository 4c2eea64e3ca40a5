#include "pins.h"

#include "slots.h"

#include <errno.h>
#include <stdlib.h>

/* Takes over @a mr, which may be NULL. */
static uct_verbs_pin_t *pin_create(uct_verbs_adapter_t *adapter, struct ibv_mr *mr, unsigned access)
{
    uct_verbs_pin_t *pin;

    if (mr == NULL) {
        return NULL;
    }
    pin = malloc(sizeof(*pin));
    if (pin == NULL) {
        ibv_dereg_mr(mr);
        errno = ENOMEM;
        return NULL;
    }
    *pin = (uct_verbs_pin_t){
        .adapter = adapter, .mr = mr, .address = mr->addr, .length = mr->length, .access = access};

    pthread_mutex_lock(&adapter->pins_lock);
    LIST_INSERT_HEAD(&adapter->pins, pin, link);
    pthread_mutex_unlock(&adapter->pins_lock);
    return pin;
}

uct_verbs_pin_t *uct_verbs_pin(uct_verbs_adapter_t *adapter, void *address, size_t length,
                               unsigned access)
{
    return pin_create(adapter, uct_verbs_register(adapter, address, length, access), access);
}

uct_verbs_pin_t *uct_verbs_pin_dmabuf(uct_verbs_adapter_t *adapter, const uct_gpu_range_t *range,
                                      unsigned access)
{
    struct ibv_mr *mr = ibv_reg_dmabuf_mr(adapter->pd, range->dmabuf_offset, range->length,
                                          (uintptr_t)range->address, range->dmabuf, (int)access);

    return pin_create(adapter, mr, access);
}

/* Under the lock, or the device might be closed meanwhile. */
static void make_void(uct_verbs_pin_t *pin)
{
    if (pin->mr != NULL) {
        ibv_dereg_mr(pin->mr);
        pin->mr = NULL;
    }
}

void uct_verbs_unpin(void *handle)
{
    uct_verbs_pin_t *pin = handle;

    pthread_mutex_lock(&pin->adapter->pins_lock);
    LIST_REMOVE(pin, link);
    make_void(pin);
    pthread_mutex_unlock(&pin->adapter->pins_lock);
    free(pin);
}

static void *pin_for_cache(void *device, void *address, size_t length, unsigned access)
{
    uct_verbs_adapter_t *adapter = device;

    return pin_create(adapter, ibv_reg_mr(adapter->pd, address, length, access), access);
}

static void unpin_for_cache(UCS_UNUSED void *device, void *handle)
{
    uct_verbs_unpin(handle);
}

const ucs_regcache_ops_t uct_verbs_cache_ops = {.pin = pin_for_cache, .unpin = unpin_for_cache};

/* One that was in use when the device went has stayed in the cache. Returns 0 or an errno. */
static int renew(uct_verbs_pin_t *pin)
{
    int error = 0;

    pthread_mutex_lock(&pin->adapter->pins_lock);
    if (pin->mr == NULL) {
        pin->mr = ibv_reg_mr(pin->adapter->pd, pin->address, pin->length, pin->access);
        error = pin->mr != NULL ? 0 : ucs_max(errno, 1);
    }
    pthread_mutex_unlock(&pin->adapter->pins_lock);
    return error;
}

ucs_registration_t *uct_verbs_pin_cached(uct_verbs_adapter_t *adapter, void *address, size_t length,
                                         unsigned access)
{
    ucs_registration_t *registration = ucs_regcache_get(adapter->cache, address, length, access);
    uct_verbs_pin_t *pin = registration != NULL ? ucs_registration_handle(registration) : NULL;
    int error;

    if (pin != NULL && ucs_unlikely(pin->mr == NULL) && (error = renew(pin)) != 0) {
        ucs_regcache_put(registration);
        errno = error;
        return NULL;
    }
    return registration;
}

void uct_verbs_void_pins(uct_verbs_adapter_t *adapter)
{
    uct_verbs_pin_t *pin;

    if (adapter->cache != NULL) {
        ucs_regcache_shrink(adapter->cache);
    }
    pthread_mutex_lock(&adapter->pins_lock);
    LIST_FOREACH (pin, &adapter->pins, link) {
        make_void(pin);
    }
    pthread_mutex_unlock(&adapter->pins_lock);
}
