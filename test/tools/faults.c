/*
 * Stands between the laneway command and the library, to show that it notices what it should.
 * LANEWAY_TEST_FAULT chooses what happens:
 *
 *   data      one operation in the middle of the run moves wrong data, or none
 *   thread    the same, but not in the main thread
 *   all_data  every operation does
 *   header    one active message has a wrong header
 *   protocol  active messages lose their flags
 *   clock     in each thread, time passes only in sends: 1 ms, 2 ms, ... 100 ms, and over again
 *   slow      each tagged send starts 5 ms late
 *   pieces    a send fails unless it is the scatter-gather list 3,0,5000
 *   ipc       the double of the CUDA driver refuses to map a peer's memory
 *   seccomp   the kernel refuses cross-memory attach
 *   release   the library is of another release, whose name is 9.9.9
 *   wire      that release also has another wire version
 */
#include <laneway.h>

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FAULTY_OPERATION       49
#define ADDRESS_VERSION_OFFSET 4

#define WRAP(function) extern __typeof__(function) __real_##function, __wrap_##function

WRAP(clock_gettime);
WRAP(laneway_version);
WRAP(ucp_am_send_nbx);
WRAP(ucp_atomic_op_nbx);
WRAP(ucp_ep_create);
WRAP(ucp_get_nbx);
WRAP(ucp_put_nbx);
WRAP(ucp_stream_send_nbx);
WRAP(ucp_tag_send_nbx);
WRAP(ucp_tag_send_sync_nbx);
WRAP(ucp_worker_get_address);

static _Thread_local unsigned operations;
static _Thread_local long fake_time_ms;

static bool fault_is(const char *name)
{
    const char *fault = getenv("LANEWAY_TEST_FAULT");

    return fault != NULL && strcmp(fault, name) == 0;
}

static bool strikes(void)
{
    return fault_is("all_data") ||
           ((fault_is("data") || (fault_is("thread") && gettid() != getpid())) &&
            ++operations == FAULTY_OPERATION);
}

/* Signals and markers, of a byte or less, are left alone. */
static void damage(const void *buffer, size_t length)
{
    if (length > 1 && strikes()) {
        ((uint8_t *)buffer)[length - 1] ^= 1;
    }
}

static bool lacks_pieces(const ucp_dt_iov_t *iov, size_t count, const ucp_request_param_t *param)
{
    return count > 0 && fault_is("pieces") &&
           !((param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) != 0 &&
             param->datatype == ucp_dt_make_iov() && count == 3 && iov[0].length == 3 &&
             iov[1].length == 0 && iov[2].length == 5000);
}

static void refuse_ipc(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void (*fail)(const char *call, unsigned spared, unsigned count);

    *(void **)&fail = dlsym(driver, "cuda_double_fail");
    fail("cuIpcOpenMemHandle", 0, UINT_MAX);
    dlclose(driver);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (!fault_is("clock")) {
        return __real_clock_gettime(clock, now);
    }
    now->tv_sec = fake_time_ms / 1000;
    now->tv_nsec = fake_time_ms % 1000 * 1000000;
    return 0;
}

ucs_status_ptr_t __wrap_ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                         ucp_tag_t tag, const ucp_request_param_t *param)
{
    if (count > 0 && fault_is("clock")) {
        fake_time_ms += 1 + operations++ % 100;
    }
    if (fault_is("ipc")) {
        refuse_ipc();
    }
    if (fault_is("slow")) {
        usleep(5000);
    }
    if (lacks_pieces(buffer, count, param)) {
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    damage(buffer, count);
    return __real_ucp_tag_send_nbx(ep, buffer, count, tag, param);
}

ucs_status_ptr_t __wrap_ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                              ucp_tag_t tag, const ucp_request_param_t *param)
{
    damage(buffer, count);
    return __real_ucp_tag_send_sync_nbx(ep, buffer, count, tag, param);
}

ucs_status_ptr_t __wrap_ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header,
                                        size_t header_length, const void *buffer, size_t count,
                                        const ucp_request_param_t *param)
{
    ucp_request_param_t changed = *param;

    if (lacks_pieces(buffer, count, param)) {
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    if (fault_is("header") && ++operations == FAULTY_OPERATION) {
        ((uint8_t *)header)[header_length - 1] ^= 1;
    }
    if (fault_is("protocol")) {
        changed.flags = 0;
    }
    damage(buffer, count);
    return __real_ucp_am_send_nbx(ep, id, header, header_length, buffer, count, &changed);
}

ucs_status_ptr_t __wrap_ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                            const ucp_request_param_t *param)
{
    if (lacks_pieces(buffer, count, param)) {
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    damage(buffer, count);
    return __real_ucp_stream_send_nbx(ep, buffer, count, param);
}

ucs_status_ptr_t __wrap_ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                    uint64_t remote_addr, ucp_rkey_h rkey,
                                    const ucp_request_param_t *param)
{
    damage(buffer, count);
    return __real_ucp_put_nbx(ep, buffer, count, remote_addr, rkey, param);
}

ucs_status_ptr_t __wrap_ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                                    ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    return strikes() ? NULL : __real_ucp_get_nbx(ep, buffer, count, remote_addr, rkey, param);
}

ucs_status_ptr_t __wrap_ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                          size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                          const ucp_request_param_t *param)
{
    return strikes()
               ? NULL
               : __real_ucp_atomic_op_nbx(ep, opcode, buffer, count, remote_addr, rkey, param);
}

static __attribute__((constructor)) void refuse_cross_memory(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {sizeof(steps) / sizeof(*steps), steps};

    if (fault_is("seccomp") && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)) {
        abort();
    }
}

const char *__wrap_laneway_version(void)
{
    return fault_is("release") || fault_is("wire") ? "9.9.9" : __real_laneway_version();
}

ucs_status_t __wrap_ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address,
                                           size_t *length)
{
    ucs_status_t status = __real_ucp_worker_get_address(worker, address, length);

    if (status == UCS_OK && fault_is("wire")) {
        ((uint8_t *)*address)[ADDRESS_VERSION_OFFSET]++;
    }
    return status;
}

ucs_status_t __wrap_ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep)
{
    if (fault_is("wire")) {
        ((uint8_t *)params->address)[ADDRESS_VERSION_OFFSET]--;
    }
    return __real_ucp_ep_create(worker, params, ep);
}
