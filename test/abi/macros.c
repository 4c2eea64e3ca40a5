/* Prints what the macros with arguments yield. Built with Laneway's headers and with UCX's. */
#include <ucp/api/ucp.h>

#include <inttypes.h>
#include <stdio.h>

static void print_status_pointer(ucs_status_ptr_t pointer)
{
    printf("%p: error %d, request %d, status %d\n", pointer, UCS_PTR_IS_ERR(pointer),
           UCS_PTR_IS_PTR(pointer), UCS_PTR_STATUS(pointer));
}

static void print_cpu_set(void)
{
    ucs_cpu_set_t set;

    UCS_CPU_ZERO(&set);
    for (int cpu = 0; cpu < UCS_CPU_SETSIZE + 64; cpu += 7) {
        UCS_CPU_SET(cpu, &set);
        UCS_CPU_SET(cpu / 2, &set);
        UCS_CPU_CLR(cpu / 3, &set);
    }
    for (size_t i = 0; i < UCS_CPU_SETSIZE / UCS_NCPUBITS; i++) {
        printf("CPU word %zu: %lx, %d\n", i, set.ucs_bits[i], ucs_cpu_is_set((int)i * 70, &set));
    }
}

int main(void)
{
    for (int code = UCS_ERR_LAST - 2; code <= UCS_INPROGRESS; code++) {
        printf("%d: error %d\n", code, UCS_STATUS_IS_ERR(code));
        print_status_pointer(UCS_STATUS_PTR(code));
    }
    print_status_pointer((ucs_status_ptr_t)(UINTPTR_MAX / 2));
    print_status_pointer((ucs_status_ptr_t)(UINTPTR_MAX / 2 + 1));

    for (unsigned bit = 0; bit < 64; bit++) {
        printf("bit %u: %lx, %lx\n", bit, UCS_BIT(bit), UCS_MASK(bit));
    }
    printf("datatypes: %" PRIx64 ", %" PRIx64 "\n", ucp_dt_make_contig(1U << 31),
           ucp_dt_make_iov());
    printf("version: %x\n", UCP_VERSION(1, 9));
    print_cpu_set();
    return 0;
}
