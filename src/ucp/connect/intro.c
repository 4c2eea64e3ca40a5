#include "intro.h"

#include <ucp/channel/frame.h>

#include <ucs/sys/fd.h>

#include <string.h>
#include <sys/socket.h>

#define INTRO_MAGIC 0x43574e4cU /* "LNWC" on a little-endian host */

_Static_assert(offsetof(ucp_intro_t, address) == sizeof(ucp_intro_header_t),
               "a message is the first bytes of its struct");

void ucp_intro_compose(ucp_intro_t *intro, ucp_intro_header_t fields,
                       const ucp_peer_address_t *address)
{
    intro->header = fields;
    intro->header.magic = INTRO_MAGIC;
    intro->header.version = UCP_WIRE_VERSION;
    if (address != NULL) {
        intro->header.address_size = (uint16_t)ucp_address_write(address, intro->address);
    }
}

void ucp_intro_turn_away(int fd, ucp_intro_type_t type)
{
    ucp_intro_t intro;

    ucp_intro_compose(&intro, (ucp_intro_header_t){.type = (uint8_t)type}, NULL);
    send(fd, &intro.header, sizeof(intro.header), MSG_NOSIGNAL);
    ucs_fd_close(fd);
}

/* Consumes bytes until @a goal of the message are in. Returns whether they are. */
static bool consume_to(ucp_intro_t *intro, size_t goal, const char **data, size_t *length)
{
    size_t part = goal > intro->received ? ucs_min(*length, goal - intro->received) : 0;

    memcpy((char *)intro + intro->received, *data, part);
    intro->received += part;
    *data += part;
    *length -= part;
    return intro->received >= goal;
}

ucs_status_t ucp_intro_receive(ucp_intro_t *intro, const char **data, size_t *length,
                               ucs_reason_t *why)
{
    const ucp_intro_header_t *header = &intro->header;

    if (consume_to(intro, sizeof(header->magic), data, length) && header->magic != INTRO_MAGIC) {
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE,
                              "the other end is not Laneway, or has another byte order");
    }
    if (consume_to(intro, offsetof(ucp_intro_header_t, type), data, length) &&
        header->version != UCP_WIRE_VERSION) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "the other end speaks wire version %u, and this one version %u",
                              header->version, UCP_WIRE_VERSION);
    }
    if (!consume_to(intro, sizeof(*header), data, length)) {
        return UCS_INPROGRESS;
    }
    if (header->address_size > sizeof(intro->address)) {
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE, "the other end's address is too long");
    }
    return consume_to(intro, ucp_intro_size(intro), data, length) ? UCS_OK : UCS_INPROGRESS;
}

ucs_status_t ucp_intro_address(const ucp_intro_t *intro, ucp_peer_address_t *address,
                               ucs_reason_t *why)
{
    if (!ucp_address_read(intro->address, intro->header.address_size, address)) {
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE, "the other end's address is damaged");
    }
    return UCS_OK;
}
