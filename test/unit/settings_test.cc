// Settings: where they come from, what they accept, and what they say about the rest.
#include <laneway.h>

extern "C" {
#include <ucp/core/config.h>
}

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include <unistd.h>

namespace
{

constexpr uint64_t KIB = 1024;
constexpr uint64_t MIB = KIB * KIB;
constexpr uint64_t MS = 1000000;
constexpr uint64_t SECOND = 1000 * MS;

struct Listed {
    std::string value, default_value, source, description;
};

class Settings : public testing::Test
{
  protected:
    void SetUp() override
    {
        environ = empty_environment;
        export_variable("LANEWAY_CONFIG_FILE", "/dev/null");
        ASSERT_EQ(read(), UCS_OK);
    }

    void TearDown() override
    {
        ucp_config_release(config);
        environ = saved_environment;
    }

    static void export_variable(const char *name, const char *value)
    {
        ASSERT_EQ(setenv(name, value, 1), 0);
    }

    // These two leave what the library logged in `said`, and keep the old settings on failure.
    ucs_status_t read(const char *prefix = nullptr, const char *filename = nullptr)
    {
        ucp_config_t *fresh = nullptr;

        testing::internal::CaptureStderr();
        ucs_status_t status = ucp_config_read(prefix, filename, &fresh);
        said = testing::internal::GetCapturedStderr();
        if (status == UCS_OK) {
            ucp_config_release(config);
            config = fresh;
        }
        return status;
    }

    ucs_status_t modify(const char *name, const std::string &value)
    {
        testing::internal::CaptureStderr();
        ucs_status_t status = ucp_config_modify(config, name, value.c_str());
        said = testing::internal::GetCapturedStderr();
        return status;
    }

    const ucs_settings_t &with(const char *name, const std::string &value)
    {
        EXPECT_EQ(modify(name, value), UCS_OK) << name << "=" << value;
        EXPECT_EQ(said, "");
        return config->settings;
    }

    void expect_said(const std::string &text) const
    {
        EXPECT_PRED_FORMAT2(testing::IsSubstring, text, said);
    }

    void expect_refused(const char *name, const std::string &value, const std::string &text)
    {
        std::string before = printed();

        EXPECT_EQ(modify(name, value), UCS_ERR_INVALID_PARAM) << name << "=" << value;
        expect_said(name + ("=" + value.substr(0, 64)));
        expect_said(text);
        EXPECT_EQ(printed(), before);
    }

    void expect_nearest(const char *name, const std::string &value, const std::string &choice)
    {
        expect_refused(name, value, "the nearest valid choice is \"" + choice + "\"\n");
    }

    std::string lanes(const std::string &tls)
    {
        unsigned allowed = with("TLS", tls).lanes;
        std::string names;

        for (int lane = 0; lane < UCS_LANE_COUNT; lane++) {
            if (allowed & UCS_BIT(lane)) {
                names += names.empty() ? "" : " ";
                names += ucs_lane_name(static_cast<ucs_lane_t>(lane));
            }
        }
        return names;
    }

    // Those of the host's devices that the list allows, or else the error.
    std::string devices(const std::string &list)
    {
        const std::vector<const char *> host = {"lo", "eth0", "enP2s0", "mlx5_0:1", "mlx5_0:2"};
        const ucs_settings_t &settings = with("NET_DEVICES", list);
        std::string names;
        ucs_reason_t why;

        if (ucs_settings_check_devices(&settings, host.data(), host.size(), &why) != UCS_OK) {
            return why.text;
        }
        for (const char *device : host) {
            if (ucs_settings_allow_device(&settings, device)) {
                names += names.empty() ? "" : " ";
                names += device;
            }
        }
        return names;
    }

    std::map<std::string, Listed> listed() const
    {
        std::map<std::string, Listed> all;

        laneway_config_settings(
            config,
            [](const laneway_setting_t *setting, void *arg) {
                (*static_cast<decltype(all) *>(arg))[setting->name] = {
                    setting->value, setting->default_value, setting->source, setting->description};
            },
            &all);
        return all;
    }

    std::string printed(int flags = UCS_CONFIG_PRINT_CONFIG) const
    {
        char *buffer = nullptr;
        size_t size = 0;
        FILE *stream = open_memstream(&buffer, &size);

        ucp_config_print(config, stream, "Title", static_cast<ucs_config_print_flags_t>(flags));
        fclose(stream);
        std::string text(buffer, size);
        free(buffer);
        return text;
    }

    ucp_config_t *config = nullptr;
    std::string said;
    const char *source_folder = getenv("LANEWAY_TEST_SRCDIR");

  private:
    char **saved_environment = environ;
    char *empty_environment[1] = {nullptr};
};

const char ALL_LANES[] = "self shm rc rc_nosrq ud tcp cuda_ipc cuda_copy";

TEST_F(Settings, Defaults)
{
    const ucs_settings_t &settings = config->settings;

    EXPECT_EQ(said, "");
    EXPECT_EQ(settings.lanes, UCS_MASK(UCS_LANE_COUNT));
    EXPECT_TRUE(ucs_settings_allow_device(&settings, "eth7"));
    EXPECT_EQ(settings.log_level, UCS_LOG_LEVEL_WARN);
    EXPECT_EQ(settings.rndv_threshold, UCS_SIZE_AUTO);
    EXPECT_EQ(settings.unexpected_budget, 32 * MIB);
    EXPECT_EQ(settings.peer_timeout_ns, 30 * SECOND);
    EXPECT_EQ(settings.linger_ns, 5 * SECOND);
    EXPECT_EQ(settings.shm_cma, UCS_CONFIG_AUTO);
    EXPECT_EQ(settings.tcp_port_first, 0);
    EXPECT_EQ(settings.tcp_port_last, 0);
    EXPECT_EQ(settings.ib_gid_index, -1);
    EXPECT_EQ(settings.ib_traffic_class, -1);
    EXPECT_EQ(settings.ib_sl, -1);
    EXPECT_EQ(settings.rc_ring_budget, 64 * MIB);
    for (const auto &[name, setting] : listed()) {
        EXPECT_EQ(setting.value, setting.default_value) << name;
        EXPECT_EQ(setting.source, "default") << name;
        EXPECT_NE(setting.description, "") << name;
    }
}

TEST_F(Settings, EachSpellingOverridesTheWeakerOnes)
{
    uint64_t seconds = 0;

    for (const char *variable :
         {"UCX_LINGER", "UCX_MPI_LINGER", "MPI_UCX_LINGER", "LANEWAY_LINGER"}) {
        export_variable(variable, std::to_string(++seconds).c_str());
        ASSERT_EQ(read("MPI"), UCS_OK);
        EXPECT_EQ(config->settings.linger_ns, seconds * SECOND);
        EXPECT_EQ(listed()["LINGER"].source, variable);
    }
    EXPECT_EQ(with("linger", "9").linger_ns, 9 * SECOND);
    EXPECT_EQ(listed()["LINGER"].source, "ucp_config_modify");
}

TEST_F(Settings, AnotherClientsPrefixDoesNotApply)
{
    export_variable("MPI_UCX_TLS", "tcp");
    for (const char *prefix : {"OSHMEM", "", static_cast<const char *>(nullptr)}) {
        ASSERT_EQ(read(prefix), UCS_OK);
        EXPECT_EQ(listed()["TLS"].source, "default");
    }
    EXPECT_EQ(read(std::string(200, 'P').c_str()), UCS_ERR_INVALID_PARAM);
}

TEST_F(Settings, EmptyMeansUnset)
{
    export_variable("LANEWAY_TLS", " , ");
    export_variable("UCX_TLS", "tcp");
    ASSERT_EQ(read(), UCS_OK);
    EXPECT_EQ(listed()["TLS"].source, "UCX_TLS");
    EXPECT_EQ(lanes(""), ALL_LANES);
    EXPECT_EQ(listed()["TLS"].source, "default");
}

TEST_F(Settings, CaseSpacesAndStrayCommasMakeNoDifference)
{
    EXPECT_EQ(lanes(" ,TCP ,, Self,\n"), "self tcp");
    EXPECT_EQ(listed()["TLS"].value, "TCP,Self");
    EXPECT_EQ(devices(" ^ ETH0 , enp2s0, "), "lo mlx5_0:1 mlx5_0:2");
    EXPECT_EQ(with("LOG_LEVEL", " Info,").log_level, UCS_LOG_LEVEL_INFO);
    EXPECT_EQ(with("UNEXPECTED_BUDGET", "2 mIb,").unexpected_budget, 2 * MIB);
    EXPECT_EQ(with("TCP_PORT_RANGE", "10 - 20,").tcp_port_last, 20);
}

TEST_F(Settings, ABadVariableIsNamedInTheError)
{
    export_variable("MPI_UCX_TLS", "self,tpc");
    EXPECT_EQ(read("MPI"), UCS_ERR_INVALID_PARAM);
    expect_said(
        "error: MPI_UCX_TLS=self,tpc: unknown lane \"tpc\"; the nearest valid choice is \"tcp\"\n");

    export_variable("LANEWAY_TLS", "tcp");
    EXPECT_EQ(read("MPI"), UCS_OK) << "a variable that is overridden is not read";
}

TEST_F(Settings, UnknownUcxNamesAreAcceptedQuietly)
{
    std::string before = printed();

    export_variable("UCX_MAX_EAGER_RAILS", "2");
    export_variable("LANEWAY_TEST_ANYTHING", "1");
    EXPECT_EQ(read(), UCS_OK);
    EXPECT_EQ(said, "");
    with("SOCKADDR_TLS_PRIORITY", "tcp");
    EXPECT_EQ(printed(), before + "UCX_MAX_EAGER_RAILS=2\nUCX_SOCKADDR_TLS_PRIORITY=tcp\n");
}

TEST_F(Settings, IgnoredSettingsAreEchoedOnceAndOnOneLine)
{
    std::string before = printed();

    export_variable("UCX_SEG_SIZE", "2M");
    export_variable("UCX_MEMTYPE_CACHE", "no such switch");
    export_variable("MPI_UCX_MEMTYPE_CACHE", "n");
    export_variable("UCX_EMPTY", "");
    ASSERT_EQ(read("MPI"), UCS_OK);
    EXPECT_EQ(printed(), before + "UCX_SEG_SIZE=2M\nUCX_MEMTYPE_CACHE=n\n");

    with("seg_size", "3M");
    with("MEMTYPE_CACHE", "");
    with("ANYTHING", "a,\n\nb");
    with("NO\nNAME", "1");
    EXPECT_EQ(printed(), before + "UCX_SEG_SIZE=3M\nUCX_ANYTHING=a,b\n");
}

TEST_F(Settings, OfTheIgnoredSettingsOnlySegmentSizesAreChecked)
{
    expect_refused("SEG_SIZE", "invalid-size", "unknown value");
    expect_nearest("TCP_TX_SEG_SIZE", "8Kx", "8K");
    with("PROTO_ENABLE", "true");
    with("MAX_EAGER_RAILS", "two");

    // What UCXX, Dask and NIXL set.
    for (const auto &[name, value] :
         std::map<std::string, std::string>{{"ADDRESS_VERSION", "v2"},
                                            {"IB_PCI_RELAXED_ORDERING", "try"},
                                            {"MAX_COMPONENT_MDS", "32"},
                                            {"MAX_RMA_RAILS", "2"},
                                            {"MEMTYPE_CACHE", "n"},
                                            {"RC_FENCE", "none"},
                                            {"RNDV_FRAG_MEM_TYPE", "cuda"},
                                            {"ZCOPY_THRESH", "inf"}}) {
        with(name.c_str(), value);
    }
}

// In a child, because a process warns only once.
TEST_F(Settings, AnUnknownLanewayVariableGetsOneWarning)
{
    auto read_at_each_level = [this] {
        for (const char *level : {"error", "warn", "warn"}) {
            export_variable("LANEWAY_LOG_LEVEL", level);
            fprintf(stderr, "%s:", level);
            ucp_config_release(config);
            ASSERT_EQ(ucp_config_read(nullptr, nullptr, &config), UCS_OK);
        }
        _exit(0);
    };

    export_variable("LANEWAY_NET_DEVICE", "lo");
    export_variable("LANEWAY_tls", "tcp");
    EXPECT_EXIT(
        read_at_each_level(), testing::ExitedWithCode(0),
        "^error:warn:[^\n]* warning: ignoring LANEWAY_NET_DEVICE,[^\n]* LANEWAY_NET_DEVICES\n"
        "[^\n]* warning: ignoring LANEWAY_tls,[^\n]* LANEWAY_TLS\nwarn:$");
}

TEST_F(Settings, TheProgramsFileMayBeEmptyOrAbsent)
{
    EXPECT_EQ(read(nullptr, "/dev/null"), UCS_OK);
    EXPECT_EQ(read(nullptr, "/dev/null/absent"), UCS_OK);
}

TEST_F(Settings, NullArgumentsAreRefused)
{
    EXPECT_EQ(modify(nullptr, "tcp"), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(ucp_config_modify(config, "TLS", nullptr), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(ucp_config_read(nullptr, nullptr, nullptr), UCS_ERR_INVALID_PARAM);
}

TEST_F(Settings, AllowedLanes)
{
    EXPECT_EQ(lanes("all"), ALL_LANES);
    for (const char *name :
         {"shm", "sm", "mm", "posix", "sysv", "xpmem", "cma", "knem", "\\posix"}) {
        EXPECT_EQ(lanes(name), "shm") << name;
    }
    for (const char *name :
         {"rc", "rc_v", "rc_x", "rc_verbs", "rc_mlx5", "dc", "dc_x", "dc_mlx5"}) {
        EXPECT_EQ(lanes(name), "rc rc_nosrq") << name;
    }
    for (const char *name : {"ud", "ud_v", "ud_x", "ud_verbs", "ud_mlx5"}) {
        EXPECT_EQ(lanes(name), "ud") << name;
    }
    EXPECT_EQ(lanes("rc_nosrq"), "rc_nosrq");
    EXPECT_EQ(lanes("ib,cuda"), "rc rc_nosrq ud cuda_ipc cuda_copy");
    EXPECT_EQ(lanes("tcp,rocm,gdr_copy,cuda_copy"), "tcp cuda_copy");
    EXPECT_EQ(lanes("rc,ud:aux"), "rc rc_nosrq");
}

TEST_F(Settings, BannedLanes)
{
    EXPECT_EQ(lanes("^sm,ib,cuda"), "self tcp");
    EXPECT_EQ(lanes("^ib,^cuda,^tcp"), "self shm");
    EXPECT_EQ(lanes("^rc_nosrq,cuda"), "self shm rc ud tcp");
    EXPECT_EQ(lanes("^posix,sysv,ib,cuda"), "self tcp");
    for (const char *list :
         {"^posix", "^sysv", "^cma,knem,xpmem", "^dc", "^rc_x,ud_x", "^ud:aux", "^rocm"}) {
        EXPECT_EQ(lanes(list), ALL_LANES) << list;
    }
}

TEST_F(Settings, BanningCmaTurnsItOffWhateverTheOrder)
{
    EXPECT_EQ(with("TLS", "^cma").shm_cma, UCS_CONFIG_OFF);
    EXPECT_EQ(listed()["SHM_CMA"].value, "off");
    EXPECT_EQ(with("SHM_CMA", "on").shm_cma, UCS_CONFIG_OFF);
    EXPECT_EQ(with("TLS", "cma").shm_cma, UCS_CONFIG_ON);
}

TEST_F(Settings, BadLanes)
{
    expect_nearest("TLS", "tpc", "tcp");
    expect_nearest("TLS", "^self,shmem", "shm");
    expect_nearest("TLS", "cuda-ipc", "cuda_ipc");
    expect_refused("TLS", "tcp,^shm", "'^' goes before the first name");
    expect_refused("TLS", "^", "'^' goes before the first name");
}

TEST_F(Settings, Devices)
{
    EXPECT_EQ(devices("all"), "lo eth0 enP2s0 mlx5_0:1 mlx5_0:2");
    EXPECT_EQ(devices("eth0,mlx5_0:2"), "eth0 mlx5_0:2");
    EXPECT_EQ(devices("mlx5_0"), "mlx5_0:1 mlx5_0:2");
    EXPECT_EQ(devices("mlx5_0:1"), "mlx5_0:1");
    EXPECT_EQ(devices("lo:1,mlx5_0:2:1"), "lo mlx5_0:2");
    EXPECT_EQ(devices("^mlx5_0,lo:1"), "eth0 enP2s0");
}

TEST_F(Settings, BadDevices)
{
    ucs_reason_t why;

    EXPECT_EQ(devices("lo,eht0"),
              "NET_DEVICES=lo,eht0: unknown device \"eht0\"; the nearest valid choice is \"eth0\"");
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "choice is \"eth0\"", devices("^eth"));
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "choice is \"mlx5_0:1\"", devices("mlx5_0:3"));
    EXPECT_EQ(ucs_settings_check_devices(&config->settings, nullptr, 0, &why),
              UCS_ERR_INVALID_PARAM);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "choice is \"all\"", why.text);
    expect_refused("NET_DEVICES", "lo,^eth0", "'^' goes before the first name");
}

TEST_F(Settings, Sizes)
{
    const std::map<std::string, uint64_t> sizes = {
        {"0", 0},
        {"8192", 8192},
        {"7b", 7},
        {"8k", 8 * KIB},
        {"8KB", 8 * KIB},
        {"1.5MiB", 1536 * KIB},
        {".5k", 512},
        {"5g", 5 * KIB * MIB},
        {"1t", MIB * MIB},
        {"inf", UCS_SIZE_INF},
        {"AUTO", UCS_SIZE_AUTO},
    };

    for (const auto &[text, bytes] : sizes) {
        EXPECT_EQ(with("RNDV_THRESH", text).rndv_threshold, bytes) << text;
    }
    EXPECT_EQ(with("UNEXPECTED_BUDGET", "1048576").unexpected_budget, MIB);
}

TEST_F(Settings, BadSizes)
{
    expect_nearest("RNDV_THRESH", "atuo", "auto");
    expect_nearest("RNDV_THRESH", "8kbs", "8KB");
    expect_nearest("RNDV_THRESH", "-1", "0");
    expect_nearest("RNDV_THRESH", "18446744073709551616", "1024T");
    expect_nearest("RNDV_THRESH", "16777216T", "1024T");
    expect_nearest("UNEXPECTED_BUDGET", "1048575", "1M");
    expect_nearest("UNEXPECTED_BUDGET", "lots", "1M");
}

TEST_F(Settings, TheSmallerOfTwoThresholdsWins)
{
    EXPECT_EQ(with("RNDV_THRESH", "intra:8k,inter:4k").rndv_threshold, 4 * KIB);
    EXPECT_EQ(with("RNDV_THRESH", "intra:auto,inter:1m").rndv_threshold, MIB);
    EXPECT_EQ(with("RNDV_THRESH", "intra:inf,inter:inf").rndv_threshold, UCS_SIZE_INF);
    EXPECT_EQ(with("RNDV_THRESH", "intra:inf").rndv_threshold, UCS_SIZE_AUTO);
    EXPECT_EQ(with("RNDV_THRESH", "2k,inter:3k").rndv_threshold, 2 * KIB);
    expect_nearest("RNDV_THRESH", "intro:8k", "intra");
    expect_nearest("RNDV_THRESH", "inter:", "inf");
    expect_refused("RNDV_THRESH", "8,192", "too many values");
}

TEST_F(Settings, Times)
{
    const std::map<std::string, uint64_t> times = {
        {"0", 0},          {"7ns", 7},         {"250.00us", MS / 4}, {"20ms", 20 * MS},
        {"3", 3 * SECOND}, {"0.1s", 100 * MS}, {"2m", 120 * SECOND}, {"24h", 86400 * SECOND},
    };

    for (const auto &[text, nanoseconds] : times) {
        EXPECT_EQ(with("LINGER", text).linger_ns, nanoseconds) << text;
    }
    EXPECT_EQ(with("PEER_TIMEOUT", "100ms").peer_timeout_ns, 100 * MS);
}

TEST_F(Settings, BadTimes)
{
    expect_nearest("PEER_TIMEOUT", "99ms", "100ms");
    expect_nearest("PEER_TIMEOUT", "inf", "24h");
    expect_nearest("PEER_TIMEOUT", "10secs", "10sec");
    expect_nearest("LINGER", "-1s", "0");
    expect_nearest("LINGER", "18446744074s", "24h");
    expect_refused("LINGER", "1,5s", "unknown unit");
}

TEST_F(Settings, Keywords)
{
    EXPECT_EQ(with("LOG_LEVEL", "diag").log_level, UCS_LOG_LEVEL_DIAG);
    EXPECT_EQ(with("LOG_LEVEL", "data").log_level, UCS_LOG_LEVEL_TRACE_DATA);
    EXPECT_EQ(with("SHM_CMA", "y").shm_cma, UCS_CONFIG_ON);
    EXPECT_EQ(with("SHM_CMA", "off").shm_cma, UCS_CONFIG_OFF);
    expect_nearest("LOG_LEVEL", "dbug", "debug");
    expect_nearest("SHM_CMA", "of", "off");
}

TEST_F(Settings, Ports)
{
    auto ports = [this](const char *text) {
        const ucs_settings_t &settings = with("TCP_PORT_RANGE", text);
        return std::pair<int, int>(settings.tcp_port_first, settings.tcp_port_last);
    };

    EXPECT_EQ(ports("5000"), std::make_pair(5000, 5000));
    EXPECT_EQ(ports("1-65535"), std::make_pair(1, 65535));
    EXPECT_EQ(ports("0"), std::make_pair(0, 0));
    expect_nearest("TCP_PORT_RANGE", "65536", "65535");
    expect_nearest("TCP_PORT_RANGE", "20-10", "10-20");
    expect_nearest("TCP_PORT_RANGE", "0-10", "1-10");
    expect_nearest("TCP_PORT_RANGE", "10:20", "10-20");
    expect_nearest("TCP_PORT_RANGE", "10-", "10");
    expect_nearest("TCP_PORT_RANGE", "any", "0");
}

TEST_F(Settings, NumbersOrAuto)
{
    const std::map<std::string, int> numbers = {{"0", 0},     {"3", 3},    {"010", 10},
                                                {"15", 15},   {"0xa", 10}, {"0X0F", 15},
                                                {"AUTO", -1}, {"inf", -1}, {"-1", -1}};

    for (const auto &[text, number] : numbers) {
        EXPECT_EQ(with("IB_GID_INDEX", text).ib_gid_index, number) << text;
        EXPECT_EQ(with("IB_TRAFFIC_CLASS", text).ib_traffic_class, number) << text;
        EXPECT_EQ(with("IB_SL", text).ib_sl, number) << text;
    }

    export_variable("UCX_IB_GID_INDEX", "255");
    export_variable("UCX_IB_TRAFFIC_CLASS", "0x6a");
    export_variable("UCX_IB_SL", "5");
    ASSERT_EQ(read(), UCS_OK);
    EXPECT_EQ(config->settings.ib_gid_index, 255);
    EXPECT_EQ(config->settings.ib_traffic_class, 106);
    EXPECT_EQ(config->settings.ib_sl, 5);
}

TEST_F(Settings, BadNumbers)
{
    expect_nearest("IB_GID_INDEX", "256", "255");
    expect_nearest("IB_TRAFFIC_CLASS", "0x10000000000000000", "255");
    expect_nearest("IB_SL", "16", "15");
    for (const char *text : {"atuo", "-2", "1.5", "1k", "0x", "1,2"}) {
        expect_nearest("IB_SL", text, "auto");
    }
}

TEST_F(Settings, RingBudget)
{
    EXPECT_EQ(with("RC_RING_BUDGET", "0").rc_ring_budget, 0U);
    EXPECT_EQ(with("RC_RING_BUDGET", "512k").rc_ring_budget, 512 * KIB);
    expect_nearest("RC_RING_BUDGET", "inf", "1T");
}

TEST_F(Settings, FailoverAndRails)
{
    EXPECT_TRUE(with("FAILOVER", "").failover);
    EXPECT_FALSE(with("FAILOVER", "off").failover);
    EXPECT_EQ(with("MAX_RNDV_RAILS", "").max_rails, 4U);
    EXPECT_EQ(with("MAX_RNDV_RAILS", "0").max_rails, 1U);
    EXPECT_EQ(with("MAX_RNDV_RAILS", "2").max_rails, 2U);
    EXPECT_EQ(with("MAX_RNDV_RAILS", "16").max_rails, unsigned{UCS_RAILS_MAX});
    expect_nearest("MAX_RNDV_RAILS", "two", "auto");
}

TEST_F(Settings, Gpu)
{
    EXPECT_EQ(with("GPU_IPC_THRESH", "").gpu_ipc_threshold, UCS_SIZE_AUTO);
    EXPECT_EQ(with("GPU_IPC_THRESH", "0").gpu_ipc_threshold, 0U);
    EXPECT_EQ(with("GPU_IPC_THRESH", "64k").gpu_ipc_threshold, 64 * KIB);
    expect_nearest("GPU_IPC_THRESH", "atuo", "auto");
    EXPECT_FALSE(with("TLS", "tcp").gpu_banned);
    EXPECT_FALSE(with("TLS", "^cuda_ipc").gpu_banned);
    EXPECT_TRUE(with("TLS", "^cuda_copy").gpu_banned);
    EXPECT_TRUE(with("TLS", "^cuda").gpu_banned);
}

TEST_F(Settings, ALongValueStillGetsItsSuggestion)
{
    std::string list;

    while (list.size() < 1000) {
        list += "self,";
    }
    expect_nearest("TLS", list + "tpc", "tcp");
    expect_refused("TLS", std::string(1000, 'x'), "\"\n");
    expect_refused("TLS", list + list, "longer than 1023 characters");
}

TEST_F(Settings, RandomTextIsTakenOrRefusedWithAReason)
{
    const std::vector<std::string> pieces = {"^",   ",",   ":",     "-",           ".",    " ",
                                             "\\",  "0",   "1",     "99999999999", "k",    "ms",
                                             "tcp", "aux", "intra", "all",         "\xff", "%s"};
    std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): failures must replay
    ucs_settings_t *settings = &config->settings;

    for (int round = 0; round < 3000; round++) {
        std::string name = ucs_settings_info(settings, random() % UCS_SETTING_COUNT).name;
        std::string value;
        ucs_reason_t why;

        for (size_t count = random() % 6; count > 0; count--) {
            value += pieces[random() % pieces.size()];
        }
        if (ucs_settings_set(settings, name.c_str(), value.c_str(), nullptr, &why) != UCS_OK) {
            ASSERT_PRED_FORMAT2(testing::IsSubstring, name.append("=").append(value), why.text);
        }
        ASSERT_GE(settings->unexpected_budget, MIB);
        ASSERT_GE(settings->peer_timeout_ns, 100 * MS);
        ASSERT_LE(settings->tcp_port_first, settings->tcp_port_last);
    }
}

TEST_F(Settings, WhatIsPrintedReadsBack)
{
    with("TLS", "^sm, cma");
    with("RNDV_THRESH", "8 k");
    std::string text = printed();
    std::istringstream lines(text);
    size_t count = 0;

    for (std::string line; std::getline(lines, line); count++) {
        size_t equals = line.find('=');

        ASSERT_EQ(line.substr(0, 4), "UCX_");
        ASSERT_NE(equals, std::string::npos);
        export_variable(line.substr(0, equals).c_str(), line.substr(equals + 1).c_str());
    }
    EXPECT_EQ(count, listed().size());
    ASSERT_EQ(read(), UCS_OK);
    EXPECT_EQ(printed(), text);
    EXPECT_EQ(config->settings.rndv_threshold, 8 * KIB);
}

TEST_F(Settings, PrintFlags)
{
    with("TLS", "tcp");
    EXPECT_EQ(printed(UCS_CONFIG_PRINT_HEADER), "# Title\n");
    EXPECT_PRED_FORMAT2(testing::IsSubstring,
                        "# " + listed()["TLS"].description + "\nUCX_TLS=tcp\n",
                        printed(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_DOC));
    EXPECT_EQ(printed(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_COMMENT_DEFAULT)
                  .find("UCX_TLS=tcp\n# UCX_NET_DEVICES=all\n"),
              0U);
}

TEST_F(Settings, TheManualListsEachWithItsDefault)
{
    ASSERT_NE(source_folder, nullptr) << "run this test through make check";
    std::ifstream file(std::string(source_folder) + "/docs/settings.md");
    std::stringstream manual;

    ASSERT_TRUE(manual << file.rdbuf());
    for (const auto &[name, setting] : listed()) {
        EXPECT_PRED_FORMAT2(testing::IsSubstring,
                            "| `" + name + "` | `" + setting.default_value + "` |", manual.str());
    }
}

} // namespace
