#include "status.h"

const char *ucs_status_string(ucs_status_t status)
{
    switch (status) {
    case UCS_OK:
        return "No error";
    case UCS_INPROGRESS:
        return "Not finished yet";
    case UCS_ERR_NO_MESSAGE:
        return "No message is waiting";
    case UCS_ERR_NO_RESOURCE:
        return "Out of resources for now";
    case UCS_ERR_IO_ERROR:
        return "A system call or device failed";
    case UCS_ERR_NO_MEMORY:
        return "Not enough memory";
    case UCS_ERR_INVALID_PARAM:
        return "Invalid argument or setting";
    case UCS_ERR_UNREACHABLE:
        return "The peer is unreachable";
    case UCS_ERR_INVALID_ADDR:
        return "Invalid address";
    case UCS_ERR_NOT_IMPLEMENTED:
        return "Not implemented";
    case UCS_ERR_MESSAGE_TRUNCATED:
        return "The message was truncated to fit the buffer";
    case UCS_ERR_NO_PROGRESS:
        return "Nothing advanced";
    case UCS_ERR_BUFFER_TOO_SMALL:
        return "The buffer is too small";
    case UCS_ERR_NO_ELEM:
        return "Not found";
    case UCS_ERR_SOME_CONNECTS_FAILED:
        return "Some connections failed";
    case UCS_ERR_NO_DEVICE:
        return "No usable device";
    case UCS_ERR_BUSY:
        return "Busy";
    case UCS_ERR_CANCELED:
        return "Canceled";
    case UCS_ERR_SHMEM_SEGMENT:
        return "Shared memory could not be set up";
    case UCS_ERR_ALREADY_EXISTS:
        return "Already exists";
    case UCS_ERR_OUT_OF_RANGE:
        return "Out of range";
    case UCS_ERR_TIMED_OUT:
        return "Timed out";
    case UCS_ERR_EXCEEDS_LIMIT:
        return "Over a limit";
    case UCS_ERR_UNSUPPORTED:
        return "Not supported";
    case UCS_ERR_REJECTED:
        return "Refused by the peer";
    case UCS_ERR_NOT_CONNECTED:
        return "Not connected";
    case UCS_ERR_CONNECTION_RESET:
        return "The peer reset the connection";
    case UCS_ERR_ENDPOINT_TIMEOUT:
        return "The peer stopped answering";
    default:
        break;
    }

    if (UCS_IS_LINK_ERROR(status)) {
        return "The link failed";
    }
    return UCS_IS_ENDPOINT_ERROR(status) ? "The endpoint failed" : "Unknown status";
}
