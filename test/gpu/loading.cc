// Programs that use no GPU, or not yet.
#include "cases.h"
#include "harness/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

namespace
{

constexpr const char *DEVICE_FILE = "/dev/nvidiactl";

void create_file(const char *path)
{
    CHECK(close(open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600)) == 0);
}

// A /dev without devices, which only this process sees.
void hide_devices()
{
    mount_privately("tmpfs", "/dev");
    create_file("/dev/null"); // The tests' settings file.
}

void have_device_file()
{
    if (!gpu_is_real()) {
        hide_devices();
        create_file(DEVICE_FILE);
    }
}

// So that the library would find the double if it looked for a driver.
void install_double()
{
    const std::string path = path_of_double();
    const std::string layers = "lowerdir=" + path.substr(0, path.rfind('/')) + ":/usr/lib";
    if (mount("lib", "/usr/lib", "overlay", MS_RDONLY, layers.c_str()) != 0) {
        skip("overlay mounts are not available");
    }
}

bool is_loaded(const char *library)
{
    const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0);
    const std::string maps = read_all(fd);
    close(fd);
    return maps.find(library) != std::string::npos;
}

void use_host_memory(Rank &rank)
{
    rank.check_traffic();
    const Buffers ends(rank, LARGE, memory_in_use(), memory_in_use());
    for (const Way way : COUNTED_WAYS) {
        transfer_by(rank, way, ends, "");
    }
}

} // namespace

CASE(host_program_loads_no_cuda, without_driver())
{
    have_device_file();
    if (!gpu_is_real()) {
        install_double();
    }
    rank.meet();
    use_host_memory(rank);
    CHECK(!is_loaded("libcuda.so"));
    CHECK(dlopen("libcuda.so.1", RTLD_NOW) != nullptr && is_loaded("libcuda.so"));
}

CASE(host_program_does_not_start_a_loaded_driver, without_driver())
{
    load_driver();
    rank.meet();
    use_host_memory(rank);
    rank.finish();
    CUdevice device = 0;
    CHECK_EQ(DRIVER(cuDeviceGet)(&device, 0), CUDA_ERROR_NOT_INITIALIZED);
}

CASE(gpu_support_off_makes_no_driver_call, without_driver(DOUBLE).set("TLS", "^cuda"))
{
    load_driver();
    rank.meet();
    use_host_memory(rank);
    CHECK_EQ(driver_counts().calls, 0);
}

CASE(driver_is_loaded_after_the_first_traffic, without_driver().set("GPU_IPC_THRESH", "0"))
{
    have_device_file();
    rank.meet();
    use_host_memory(rank);
    start_with(plain_memory);
    transfer(rank, Way::TAG, Buffers(rank, 8, plain_memory, plain_memory));
    transfer_by(rank, Way::TAG, Buffers(rank, LARGE, plain_memory, plain_memory), "ipc");
}

CASE(peer_without_a_driver_trades_with_gpu_memory, without_driver().set("GPU_IPC_THRESH", "0"))
{
    if (rank.is(0)) {
        start_with(plain_memory);
    }
    rank.meet();
    rank.check_traffic();
    const Buffers ends(rank, LARGE, memory_in_use(), memory_in_use());
    for (const Way way : COUNTED_WAYS) {
        transfer_by(rank, way, ends, "shared_staging");
    }
    CHECK_EQ(is_loaded("libcuda.so"), rank.is(0));
}

CASE(no_driver_is_silent, without_driver(DOUBLE))
{
    hide_devices();
    rank.meet();
    use_host_memory(rank);
    CHECK(!is_loaded("laneway_cuda.so"));
}

CASE(children_of_one_parent_use_ipc, without_driver().set("GPU_IPC_THRESH", "0"))
{
    load_driver();
    rank.meet();
    use_host_memory(rank);
    rank.finish();
    CHECK(is_loaded("laneway_cuda.so"));

    int links[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, links) == 0);
    const auto play = [&](int index) {
        Rank child(rank.lane, index, links[index]);
        return start_child(child, [&] {
            start_with(plain_memory);
            child.meet();
            transfer_by(child, Way::TAG, Buffers(child, LARGE, plain_memory, plain_memory), "ipc");
        });
    };
    for (const pid_t child : {play(0), play(1)}) {
        await_child(child);
    }
}
