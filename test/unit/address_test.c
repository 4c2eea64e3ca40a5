/* The packed form of a worker's address. */
#include "c_case.h"

#include <ucp/wireup/address.h>

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MPICH_ADDRESS_MAX 4096

static void invent(ucp_peer_address_t *address, unsigned count)
{
    random_fill(address, sizeof(*address));
    address->count = count;
    for (unsigned i = 0; i < count; i++) {
        address->entries[i].length %= UCT_ADDRESS_BYTES_MAX + 1;
    }
}

static char *pack(const ucp_peer_address_t *address, size_t *length)
{
    char *packed = (char *)ucp_address_pack(address, length);

    REQUIRE(packed != NULL);
    return packed;
}

static void require_refused(const void *packed)
{
    ucp_peer_address_t address;
    ucs_reason_t why = {""};

    REQUIRE_EQ(ucp_address_unpack(packed, &address, &why), UCS_ERR_INVALID_ADDR);
    REQUIRE(strstr(why.text, "address") != NULL);
}

static void require_round_trip(const ucp_peer_address_t *address)
{
    char moved[MPICH_ADDRESS_MAX + 8];
    ucp_peer_address_t copy;
    ucs_reason_t why;
    size_t length;
    char *packed = pack(address, &length);
    char *misaligned = moved + random_below(8);

    REQUIRE(length <= MPICH_ADDRESS_MAX);
    memcpy(misaligned, packed, length);
    free(packed);

    REQUIRE_EQ(ucp_address_unpack((ucp_address_t *)misaligned, &copy, &why), UCS_OK);
    REQUIRE(memcmp(&copy.identity, &address->identity, sizeof(copy.identity)) == 0);
    REQUIRE_EQ(copy.count, address->count);
    for (unsigned i = 0; i < copy.count; i++) {
        const uct_address_t *entry = &address->entries[i];

        REQUIRE_EQ(copy.entries[i].lane, entry->lane);
        REQUIRE_EQ(copy.entries[i].flags, entry->flags);
        REQUIRE_EQ(copy.entries[i].megabits, entry->megabits);
        REQUIRE_EQ(copy.entries[i].length, entry->length);
        REQUIRE(memcmp(copy.entries[i].bytes, entry->bytes, entry->length) == 0);
    }
}

CASE(Address, SurvivesARoundTripAtEverySize)
{
    ucp_peer_address_t address;

    for (unsigned count = 0; count <= UCP_ADDRESS_ENTRIES_MAX; count++) {
        invent(&address, count);
        require_round_trip(&address);
    }
    for (unsigned i = 0; i < UCP_ADDRESS_ENTRIES_MAX; i++) {
        address.entries[i].length = UCT_ADDRESS_BYTES_MAX;
    }
    require_round_trip(&address);
}

CASE(Address, RefusesEveryTruncation)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucp_peer_address_t address;
    size_t length;
    char *packed;

    REQUIRE(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    invent(&address, 5);
    packed = pack(&address, &length);
    for (size_t kept = 0; kept < length; kept++) {
        /* First the memory ends with it, then other data follows it. */
        require_refused(memcpy(pages + page - kept, packed, kept));
        memset(pages, ~packed[kept], page);
        require_refused(memcpy(pages, packed, kept));
    }
    require_refused(NULL);
    free(packed);
    munmap(pages, 2 * page);
}

CASE(Address, RefusesEverySingleByteChange)
{
    ucp_peer_address_t address;
    size_t length;
    char *packed;

    invent(&address, 3);
    packed = pack(&address, &length);
    for (size_t i = 0; i < length; i++) {
        for (unsigned change = 1; change <= UINT8_MAX; change++) {
            ((uint8_t *)packed)[i] ^= change;
            require_refused(packed);
            ((uint8_t *)packed)[i] ^= change;
        }
    }
    free(packed);
}
