#include "access.h"

#define DEFINE_APPLY(name, type)                                                                   \
    static type name(void *address, ucp_atomic_op_t operation, type operand, type swap)            \
    {                                                                                              \
        _Atomic(type) *target = address;                                                           \
                                                                                                   \
        switch (operation) {                                                                       \
        case UCP_ATOMIC_OP_ADD:                                                                    \
            return atomic_fetch_add(target, operand);                                              \
        case UCP_ATOMIC_OP_AND:                                                                    \
            return atomic_fetch_and(target, operand);                                              \
        case UCP_ATOMIC_OP_OR:                                                                     \
            return atomic_fetch_or(target, operand);                                               \
        case UCP_ATOMIC_OP_XOR:                                                                    \
            return atomic_fetch_xor(target, operand);                                              \
        case UCP_ATOMIC_OP_SWAP:                                                                   \
            return atomic_exchange(target, operand);                                               \
        default:                                                                                   \
            atomic_compare_exchange_strong(target, &operand, swap);                                \
            return operand;                                                                        \
        }                                                                                          \
    }

DEFINE_APPLY(apply_narrow, uint32_t)
DEFINE_APPLY(apply_wide, uint64_t)

ucp_word_t ucp_apply_atomic(void *target, size_t size, ucp_atomic_op_t operation,
                            ucp_word_t operand, ucp_word_t swap)
{
    ucp_word_t old = {.wide = 0};

    if (size == sizeof(uint32_t)) {
        old.narrow = apply_narrow(target, operation, operand.narrow, swap.narrow);
    } else {
        old.wide = apply_wide(target, operation, operand.wide, swap.wide);
    }
    return old;
}
