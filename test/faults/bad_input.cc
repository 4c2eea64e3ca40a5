// Addresses and keys that are cut short, corrupted, or made by UCX.
#include "harness/case.h"

#include <cstdio>
#include <cstring>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

// Addresses and keys come without a length. These bytes end where readable memory does.
class AtTheEdge
{
  public:
    explicit AtTheEdge(const std::string &content)
        : pages_(static_cast<char *>(
              mmap(nullptr, 2 * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)))
    {
        CHECK(pages_ != MAP_FAILED && content.size() <= ROOM);
        CHECK(mprotect(pages_ + ROOM, ROOM, PROT_NONE) == 0);
        bytes = pages_ + ROOM - content.size();
        content.copy(bytes, content.size());
    }
    AtTheEdge(const AtTheEdge &) = delete;
    AtTheEdge &operator=(const AtTheEdge &) = delete;
    ~AtTheEdge()
    {
        munmap(pages_, 2 * ROOM);
    }

    char *bytes;

  private:
    static constexpr size_t ROOM = 64 * KIB;
    char *pages_;
};

void check_address_is_refused(Rank &rank, const std::string &address)
{
    Endpoint endpoint;
    CHECK_STATUS(rank.try_connect(AtTheEdge(address).bytes, &endpoint), UCS_ERR_INVALID_ADDR);
    const std::string log = rank.take_log();
    check_contains(log, "error: ");
    check_contains(log, "address");
}

void check_key_is_refused(Rank &rank, const std::string &key)
{
    ucp_rkey_h rkey = nullptr;
    CHECK_STATUS(ucp_ep_rkey_unpack(rank.peer().handle, AtTheEdge(key).bytes, &rkey),
                 UCS_ERR_INVALID_PARAM);
    const std::string log = rank.take_log();
    check_contains(log, "error: ");
    check_contains(log, "key");
}

void check_every_damage(Rank &rank, const std::string &good,
                        void (*check_is_refused)(Rank &, const std::string &))
{
    for (size_t at = 0; at < good.size(); ++at) {
        note("cut after " + std::to_string(at) + " bytes");
        check_is_refused(rank, good.substr(0, at));
        for (const char filler : {'\0', '\xff'}) {
            const std::string padded = good.substr(0, at) + std::string(8 * KIB, filler);
            if (padded.compare(0, good.size(), good) != 0) {
                check_is_refused(rank, padded);
            }
        }
        note("byte " + std::to_string(at) + " corrupted");
        for (const int bits : {0x01, 0x80, 0xff}) {
            std::string corrupted = good;
            corrupted[at] = static_cast<char>(corrupted[at] ^ bits);
            check_is_refused(rank, corrupted);
        }
    }
}

// What the system's UCX makes of "address" or "key".
std::string from_real_ucx(const std::string &what)
{
    const std::string command = R"("${LANEWAY_TEST_SRCDIR:?}"/test/faults/ucx-sample.sh )" + what;
    FILE *output = popen(command.c_str(), "r"); // NOLINT(cert-env33-c): our own script.
    CHECK(output != nullptr);
    std::string sample(64 * KIB, '\0');
    sample.resize(fread(sample.data(), 1, sample.size(), output));
    const int status = pclose(output);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS) {
        skip("UCX's development files are not installed");
    }
    CHECK(status == 0 && !sample.empty());
    return sample;
}

} // namespace

CASE(damaged_addresses, Options().on(FAULTS).logs())
{
    check_every_damage(rank, rank.peer_address, check_address_is_refused);

    note("whole, at the edge");
    CHECK_OK(rank.try_connect(AtTheEdge(rank.peer_address).bytes, &rank.endpoints.emplace_back()));
    rank.check_traffic();
}

CASE(damaged_keys, Options().on(FAULTS).logs())
{
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, 100);
        const std::string key = rank.exchange(region.key());
        check_every_damage(rank, key, check_key_is_refused);

        note("whole, at the edge");
        ucp_rkey_h rkey = nullptr;
        CHECK_OK(ucp_ep_rkey_unpack(rank.peer().handle, AtTheEdge(key).bytes, &rkey));
        ucp_rkey_destroy(rkey);
        rank.barrier();
        region.check(BLANK);
    }
    rank.check_traffic();
}

CASE(address_and_key_mixed_up, Options().on(FAULTS).logs())
{
    const Region region(rank, Backing::ALLOCATED, 100);
    check_address_is_refused(rank, rank.exchange(region.key()));
    check_key_is_refused(rank, rank.peer_address);
    rank.check_traffic();
}

CASE(address_and_key_from_real_ucx, Options().on(FAULTS).logs())
{
    if (rank.is(0)) {
        check_address_is_refused(rank, from_real_ucx("address"));
    } else {
        check_key_is_refused(rank, from_real_ucx("key"));
    }
    rank.check_traffic();
}
