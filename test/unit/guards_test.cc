// The target's own checks, against a peer whose library does not make them first.
#include "c_case.h"
#include "cluster.h"
#include "shim.h"

#include <gtest/gtest.h>

#include <cstring>

namespace
{

constexpr size_t KIB = 1024;
constexpr size_t REGION_SIZE = 768 * KIB; // Three frames.
constexpr size_t MARGIN = 320 * KIB;      // More than one.
constexpr char TARGET_BYTE = 't';
constexpr char LOCAL_BYTE = 'l';

constexpr unsigned READ = UCP_MEM_MAP_PROT_REMOTE_READ;
constexpr unsigned WRITE = UCP_MEM_MAP_PROT_REMOTE_WRITE;

bool is_all(const char *bytes, size_t length, char value)
{
    return bytes[0] == value && std::memcmp(bytes, bytes + 1, length - 1) == 0;
}

// A region at the far end of a link, and a key to it. Unless the library allocates it, it has
// margins that show a stray write.
class Region
{
  public:
    Region(Cluster &cluster, const Link &link, unsigned rights, bool allocated = false)
        : cluster_(cluster), link_(link), memory_(REGION_SIZE + 2 * MARGIN, TARGET_BYTE)
    {
        ucp_mem_map_params_t params{};
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_PROT;
        params.address = allocated ? nullptr : &memory_[MARGIN];
        params.length = REGION_SIZE;
        params.flags = allocated ? UCP_MEM_MAP_ALLOCATE : 0;
        params.prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE | rights;
        REQUIRE_EQ(ucp_mem_map(cluster.context, &params, &handle_), UCS_OK);

        ucp_mem_attr_t attr{};
        attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
        REQUIRE_EQ(ucp_mem_query(handle_, &attr), UCS_OK);
        bytes_ = static_cast<char *>(std::memset(attr.address, TARGET_BYTE, REGION_SIZE));
        start = reinterpret_cast<uintptr_t>(bytes_);

        void *packed = nullptr;
        size_t length = 0;
        REQUIRE_EQ(ucp_rkey_pack(cluster.context, handle_, &packed, &length), UCS_OK);
        REQUIRE_EQ(ucp_ep_rkey_unpack(link.ep, packed, &key), UCS_OK);
        ucp_rkey_buffer_release(packed);
    }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;
    ~Region()
    {
        ucp_rkey_destroy(key);
        ucp_mem_unmap(cluster_.context, handle_);
    }

    bool is_untouched() const
    {
        return is_all(bytes_, REGION_SIZE, TARGET_BYTE) &&
               is_all(memory_.data(), memory_.size(), TARGET_BYTE);
    }

    // These return the operation's error, or else that of a flush after it.
    ucs_status_t put(uint64_t address, size_t length)
    {
        const std::string source(length, LOCAL_BYTE);
        return outcome(ucp_put_nbx(link_.ep, source.data(), length, address, key, &NO_PARAM));
    }

    ucs_status_t get(uint64_t address, size_t length)
    {
        std::string result(length, LOCAL_BYTE);
        const ucs_status_t status =
            outcome(ucp_get_nbx(link_.ep, result.data(), length, address, key, &NO_PARAM));
        EXPECT_TRUE(is_all(result.data(), length, status == UCS_OK ? TARGET_BYTE : LOCAL_BYTE));
        return status;
    }

    ucs_status_t add(uint64_t address, size_t size, bool fetch)
    {
        const uint64_t operand = ~uint64_t{0};
        uint64_t result = 0;
        ucp_request_param_t param{};
        param.op_attr_mask =
            UCP_OP_ATTR_FIELD_DATATYPE | (fetch ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
        param.datatype = ucp_dt_make_contig(size);
        param.reply_buffer = &result;
        const ucs_status_t status = outcome(
            ucp_atomic_op_nbx(link_.ep, UCP_ATOMIC_OP_ADD, &operand, 1, address, key, &param));
        EXPECT_EQ(result != 0, fetch && status == UCS_OK);
        return status;
    }

    uint64_t start = 0;
    ucp_rkey_h key = nullptr;

  private:
    ucs_status_t outcome(ucs_status_ptr_t operation)
    {
        REQUIRE(!UCS_PTR_IS_ERR(operation)); // Or the target was never asked.
        const ucs_status_t status = cluster_.wait(operation);
        const ucs_status_t flushed = cluster_.wait(ucp_ep_flush_nbx(link_.ep, &NO_PARAM));
        return status != UCS_OK ? status : flushed;
    }

    Cluster &cluster_;
    const Link &link_;
    std::string memory_;
    ucp_mem_h handle_ = nullptr;
    char *bytes_ = nullptr;
};

Link &link_two_workers(Cluster &cluster)
{
    ucp_worker_h from = cluster.add_worker();
    return cluster.link(from, cluster.add_worker());
}

// A target with a rendezvous in progress to a bystander, whom no forger may disturb.
class Siege
{
  public:
    explicit Siege(Cluster &cluster)
        : cluster_(cluster), to_bystander_(link_two_workers(cluster)),
          from_bystander_(cluster.link(to_bystander_.to, to_bystander_.from)),
          region_(cluster, from_bystander_, READ | WRITE), pending_(cluster.prepare(300 * KIB))
    {
        cluster.start_send(to_bystander_, pending_);
        REQUIRE(UCS_PTR_IS_PTR(pending_.send));
        cluster.progress_until([this] { return shim_request_id(pending_.send) != 0; });
        aim = {region_.key, shim_request_id(pending_.send)};
    }

    void admit_forger()
    {
        ucp_worker_h forger = cluster_.add_worker();
        from_forger = &cluster_.link(forger, to_bystander_.from);
        to_forger = &cluster_.link(to_bystander_.from, forger);
        cluster_.transfer(*from_forger, 8);
    }

    // Waits until the target has ended the forger, or has taken a message that follows its frames.
    bool forger_survives()
    {
        const ucp_tag_t tag = ++last_marker_;
        ucs_status_ptr_t send = ucp_tag_send_nbx(from_forger->ep, nullptr, 0, tag, &NO_PARAM);
        ucp_tag_recv_info_t info{};
        cluster_.progress_until([&] {
            return to_forger->failure != UCS_OK ||
                   ucp_tag_probe_nb(to_forger->from, tag, ~ucp_tag_t{0}, 0, &info) != nullptr;
        });
        cluster_.wait(send);

        EXPECT_TRUE(region_.is_untouched());
        EXPECT_EQ(ucp_request_check_status(pending_.send), UCS_INPROGRESS);
        cluster_.transfer(from_bystander_, 100);
        return to_forger->failure == UCS_OK;
    }

    void lift()
    {
        cluster_.start_receive(to_bystander_, pending_);
        cluster_.finish(pending_);
        EXPECT_EQ(region_.get(region_.start, REGION_SIZE), UCS_OK);
    }

    shim_aim_t aim{};
    Link *from_forger = nullptr;
    Link *to_forger = nullptr;

  private:
    Cluster &cluster_;
    Link &to_bystander_;
    Link &from_bystander_;
    Region region_;
    Transfer &pending_;
    ucp_tag_t last_marker_ = 1000000;
};

} // namespace

LANE_CASE(Guards, AWidenedKeyReachesNothingOutsideItsRegion, 1)
{
    const Link &link = link_two_workers(cluster);

    for (bool allocated : {false, true}) {
        SCOPED_TRACE(allocated ? "allocated" : "registered");
        Region region(cluster, link, READ | WRITE, allocated);
        const uint64_t start = region.start;
        const uint64_t end = start + REGION_SIZE;
        shim_widen_key(region.key, start - MARGIN, REGION_SIZE + 2 * MARGIN);

        const std::pair<uint64_t, size_t> ranges[] = {
            {start - 1, 1},
            {end, 1},
            {start - 4, 8},
            {end - 4, 8},
            {end - 4000, 4001},
            {start - 1, 600 * KIB},
            {start - MARGIN, 900 * KIB},
            {start + 1, REGION_SIZE},
            {end - 600 * KIB, 900 * KIB},
            {start - MARGIN, REGION_SIZE + 2 * MARGIN},
        };
        for (const auto &[address, length] : ranges) {
            SCOPED_TRACE(testing::Message()
                         << length << " bytes at " << static_cast<int64_t>(address - start));
            EXPECT_EQ(region.put(address, length), UCS_ERR_INVALID_ADDR);
            EXPECT_EQ(region.get(address, length), UCS_ERR_INVALID_ADDR);
            REQUIRE(region.is_untouched());
        }
        for (size_t size : {4, 8}) {
            for (bool fetch : {false, true}) {
                EXPECT_EQ(region.add(start - size, size, fetch), UCS_ERR_INVALID_ADDR);
                EXPECT_EQ(region.add(end, size, fetch), UCS_ERR_INVALID_ADDR);
            }
        }
        REQUIRE(region.is_untouched());

        // The same key still works inside the region.
        EXPECT_EQ(region.get(start, REGION_SIZE), UCS_OK);
        EXPECT_EQ(region.put(end - 1, 1), UCS_OK);
        REQUIRE(!region.is_untouched());
    }
    cluster.require_lane(link);
}

LANE_CASE(Guards, ARaisedKeyGainsNoRight, 1)
{
    const Link &link = link_two_workers(cluster);

    for (bool allocated : {false, true}) {
        SCOPED_TRACE(allocated ? "allocated" : "registered");
        Region read_only(cluster, link, READ, allocated);
        Region write_only(cluster, link, WRITE, allocated);
        shim_raise_key_rights(read_only.key);
        shim_raise_key_rights(write_only.key);

        for (size_t length : {size_t{8}, 4 * KIB, REGION_SIZE}) {
            EXPECT_EQ(read_only.put(read_only.start, length), UCS_ERR_REJECTED);
            EXPECT_EQ(read_only.get(read_only.start, length), UCS_OK);
            EXPECT_EQ(write_only.get(write_only.start, length), UCS_ERR_REJECTED);
        }
        for (size_t size : {4, 8}) {
            EXPECT_EQ(read_only.add(read_only.start, size, false), UCS_ERR_REJECTED);
            EXPECT_EQ(read_only.add(read_only.start, size, true), UCS_ERR_REJECTED);
            EXPECT_EQ(write_only.add(write_only.start, size, true), UCS_ERR_REJECTED);
        }
        REQUIRE(read_only.is_untouched() && write_only.is_untouched());
    }
    cluster.require_lane(link);
}

LANE_CASE(Guards, AnInventedFrameIsIgnoredOrEndsItsSenderAlone, 1)
{
    Siege siege(cluster);

    for (unsigned index = 0;; ++index) {
        siege.admit_forger();
        const shim_forgery_t forgery = shim_forge(siege.from_forger->ep, index, &siege.aim);
        if (forgery.name == nullptr) {
            break;
        }
        SCOPED_TRACE(forgery.name);
        EXPECT_EQ(siege.forger_survives(), !forgery.is_fatal);
    }
    siege.lift();
}

LANE_CASE(Guards, RandomFramesHarmNoOtherPeer, 4)
{
    Siege siege(cluster);

    siege.admit_forger();
    for (unsigned i = 0; i < 100; ++i) {
        shim_forge_at_random(siege.from_forger->ep, &siege.aim);
        if (!siege.forger_survives()) {
            siege.admit_forger();
        }
    }
    siege.lift();
}
