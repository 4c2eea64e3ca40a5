// What `laneway info` finds out about each kind of device.
#include "scenario.h"

#include <sstream>

namespace
{

struct Fact {
    const char *name;
    const char *value;
};

// The values, as " name=value " words, of the facts that come with evidence.
std::string facts_in_text(const std::string &text)
{
    const std::string heading = "\nRDMA port rxe0:1\n";
    check_contains(text, heading);
    std::istringstream lines(text.substr(text.find(heading) + heading.size()));
    std::string facts;
    for (std::string line; std::getline(lines, line) && !line.empty();) {
        std::istringstream words(line);
        std::string name;
        std::string value;
        std::string evidence;
        if (words >> name >> value >> evidence) {
            facts.append(" ").append(name).append("=").append(value).append(" ");
        }
    }
    return facts;
}

// Rank 0 reads the text, and rank 1 the JSON.
void check_info(Rank &rank, const char *profile, const char *modifiers, const std::string &lanes,
                const std::vector<Fact> &expected)
{
    const std::string info =
        R"(LD_PRELOAD=$LANEWAY_TEST_PRELOAD "$LANEWAY_TEST_PREFIX/bin/laneway" info)";
    imitate(profile, modifiers);
    std::string facts;
    if (rank.is(0)) {
        facts = facts_in_text(run(info));
    } else {
        facts = run(info + R"sh( --json >/run/info.json; jq -j '
            [.devices[] | select(.device == "rxe0:1")] |
            " usable=" + (map(select(.usable).lane) | unique | join(",")) + " ",
            (.[0].facts[] | select(.evidence != "") | " " + .name + "=" + .value + " ")
            ' /run/info.json)sh");
        check_contains(facts, " usable=" + lanes + " ");
    }
    for (const Fact &fact : expected) {
        check_contains(facts, std::string(" ") + fact.name + "=" + fact.value + " ");
    }
    for (const char *name : {"mtu", "gids", "numa_node", "memlock", "odp", "dmabuf"}) {
        check_contains(facts, std::string(" ") + name + "=");
    }
}

} // namespace

CASE(info_on_mlx5_ib, scenario())
{
    check_info(rank, "mlx5_ib", "", "rc,rc_nosrq,ud",
               {{"link", "infiniband"}, {"srq", "yes"}, {"atomics", "yes"}, {"devx", "yes"}});
}

CASE(info_on_mlx5_roce_bond, scenario())
{
    check_info(rank, "mlx5_roce_bond", "", "rc,rc_nosrq,ud",
               {{"link", "roce"}, {"srq", "yes"}, {"devx", "yes"}, {"bond_ports", "2"}});
}

CASE(info_on_e810, scenario())
{
    check_info(rank, "e810", "", "rc_nosrq,ud",
               {{"link", "roce"},
                {"srq", "no"},
                {"atomics", "no"},
                {"wr_api", "no"},
                {"rc_inline", "101"},
                {"rc_sge", "13"}});
}

CASE(info_on_efa, scenario())
{
    check_info(rank, "efa", "", "ud", {{"rc", "no"}, {"ud", "yes"}, {"ud_inline", "32"}});
}

CASE(info_on_iwarp, scenario())
{
    check_info(rank, "iwarp", "", "rc_nosrq", {{"link", "iwarp"}, {"rc", "yes"}, {"ud", "no"}});
}

CASE(info_on_a_device_that_refuses_what_it_advertises, scenario())
{
    check_info(rank, "mlx5_roce_bond", "srq_refused,no_devx", "rc_nosrq,ud",
               {{"srq", "no"}, {"devx", "no"}, {"rc", "yes"}});
}
