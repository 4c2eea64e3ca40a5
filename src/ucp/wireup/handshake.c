#include "handshake.h"

#include <ucp/channel/frame.h>

#include <ucs/sys/host.h>

#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_verify_32.h>
#include <string.h>

#define GREETING_MAGIC 0x48574e4cU /* "LNWH" on a little-endian host */

static void compute_mac(const ucp_handshake_t *handshake, const ucp_greeting_t *greeting,
                        uint8_t mac[UCP_MAC_SIZE])
{
    crypto_auth_hmacsha256_state state;

    crypto_auth_hmacsha256_init(&state, handshake->secret, UCP_SECRET_SIZE);
    crypto_auth_hmacsha256_update(&state, handshake->last_mac, UCP_MAC_SIZE);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)greeting, offsetof(ucp_greeting_t, mac));
    crypto_auth_hmacsha256_final(&state, mac);
}

bool ucp_handshake_flush(ucp_handshake_t *handshake)
{
    static char zeroes[UINT16_MAX]; /* never written */
    size_t total = sizeof(handshake->out) + handshake->out.padding;
    size_t header_written = ucs_min(handshake->out_written, sizeof(handshake->out));
    struct iovec iov[] = {
        {(char *)&handshake->out + header_written, sizeof(handshake->out) - header_written},
        {zeroes, handshake->out.padding - (handshake->out_written - header_written)},
    };

    if (handshake->out.magic != 0 && handshake->out_written < total) {
        handshake->out_written += handshake->conn->ops->write(handshake->conn, iov, 2);
    }
    return handshake->out_written == total;
}

ucs_status_t ucp_handshake_send(ucp_handshake_t *handshake, ucp_greeting_type_t type,
                                const ucp_greeting_t *fields, ucs_reason_t *why)
{
    ucp_greeting_t *out = &handshake->out;

    *out = fields != NULL ? *fields : (ucp_greeting_t){0};
    out->magic = GREETING_MAGIC;
    out->version = UCP_WIRE_VERSION;
    out->type = (uint8_t)type;
    out->sender = handshake->own_id;
    out->receiver = handshake->peer_id;
    if (type == UCP_GREETING_HELLO || type == UCP_GREETING_WELCOME) {
        ucs_status_t status = ucs_random_bytes(&out->nonce, sizeof(out->nonce), why);

        if (status != UCS_OK) {
            return status;
        }
        out->padding = (uint16_t)ucs_min(handshake->conn->caps.probe_size, UINT16_MAX);
    }
    compute_mac(handshake, out, out->mac);
    memcpy(handshake->last_mac, out->mac, UCP_MAC_SIZE);

    handshake->out_written = 0;
    return ucp_handshake_flush(handshake) ? UCS_OK : UCS_INPROGRESS;
}

static ucs_status_t authenticate(ucp_handshake_t *handshake, ucs_reason_t *why)
{
    const ucp_greeting_t *in = &handshake->in;
    uint8_t mac[UCP_MAC_SIZE];

    if (in->version != UCP_WIRE_VERSION) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "the other end speaks wire version %u, and this one version %u",
                              in->version, UCP_WIRE_VERSION);
    }
    if (in->type == UCP_GREETING_HELLO && handshake->identify != NULL) {
        handshake->identify(handshake);
    }
    if (in->receiver != handshake->own_id ||
        (in->type != UCP_GREETING_HELLO && in->sender != handshake->peer_id)) {
        return ucs_reason_set(why, UCS_ERR_REJECTED, "the other end is not the worker expected");
    }
    compute_mac(handshake, in, mac);
    if (crypto_verify_32(mac, in->mac) != 0) {
        return ucs_reason_set(why, UCS_ERR_REJECTED, "the other end does not know the secret");
    }
    memcpy(handshake->last_mac, mac, UCP_MAC_SIZE);
    if (in->type == UCP_GREETING_HELLO || in->type == UCP_GREETING_WELCOME) {
        handshake->peer_flags = in->flags;
    }
    return UCS_OK;
}

/* Consumes bytes until @a goal of the message are in. Returns whether they are. */
static bool consume_to(ucp_handshake_t *handshake, size_t goal, const char **data, size_t *length)
{
    size_t part = ucs_min(*length, goal - handshake->in_received);

    if (goal <= sizeof(handshake->in)) {
        memcpy((char *)&handshake->in + handshake->in_received, *data, part);
    }
    handshake->in_received += part;
    *data += part;
    *length -= part;
    return handshake->in_received == goal;
}

ucs_status_t ucp_handshake_receive(ucp_handshake_t *handshake, const char **data, size_t *length,
                                   ucs_reason_t *why)
{
    if (handshake->in_received < sizeof(handshake->in)) {
        bool is_whole = consume_to(handshake, sizeof(handshake->in), data, length);
        ucs_status_t status;

        if (handshake->in_received >= sizeof(handshake->in.magic) &&
            handshake->in.magic != GREETING_MAGIC) {
            return ucs_reason_set(why, UCS_ERR_REJECTED,
                                  "the other end is not Laneway, or has another byte order");
        }
        status = is_whole ? authenticate(handshake, why) : UCS_INPROGRESS;
        if (status != UCS_OK) {
            return status;
        }
    }

    if (!consume_to(handshake, sizeof(handshake->in) + handshake->in.padding, data, length)) {
        return UCS_INPROGRESS;
    }
    handshake->in_received = 0;
    return UCS_OK;
}
