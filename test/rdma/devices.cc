// The best lane that two devices have in common, chosen without a word.
#include "scenario.h"

namespace
{

struct Side {
    const char *profile;
    const char *modifiers;
    const char *lane;
};

void check_choice(Rank &rank, const Side &dialler, const Side &other)
{
    const Side &mine = rank.is(0) ? dialler : other;
    imitate(mine.profile, mine.modifiers);
    dial(rank);
    check_lanes(rank, dialler.lane, other.lane);

    // The device saw what the library reports.
    const interposer_report_t seen = observe();
    const std::string lane = mine.lane;
    CHECK((seen.rc_sends > 0) == (lane == "rc" || lane == "rc_nosrq"));
    CHECK((seen.rc_connected_on_srq > 0) == (lane == "rc"));
    CHECK(lane != "ud" || seen.ud_sends > LARGE / 4096);
}

} // namespace

#define PROFILES(first, first_lane, second, second_lane)                                           \
    CASE(profiles_##first##_and_##second, scenario())                                              \
    {                                                                                              \
        check_choice(rank, {#first, "", first_lane}, {#second, "", second_lane});                  \
    }

PROFILES(mlx5_ib, "rc", mlx5_ib, "rc")
PROFILES(mlx5_ib, "tcp", mlx5_roce_bond, "tcp")
PROFILES(mlx5_ib, "tcp", e810, "tcp")
PROFILES(mlx5_ib, "tcp", efa, "tcp")
PROFILES(mlx5_ib, "tcp", iwarp, "tcp")
PROFILES(mlx5_roce_bond, "rc", mlx5_roce_bond, "rc")
PROFILES(mlx5_roce_bond, "rc", e810, "rc_nosrq")
PROFILES(mlx5_roce_bond, "tcp", efa, "tcp")
PROFILES(mlx5_roce_bond, "tcp", iwarp, "tcp")
PROFILES(e810, "rc_nosrq", e810, "rc_nosrq")
PROFILES(e810, "tcp", efa, "tcp")
PROFILES(e810, "tcp", iwarp, "tcp")
PROFILES(efa, "ud", efa, "ud")
PROFILES(efa, "tcp", iwarp, "tcp")
PROFILES(iwarp, "rc_nosrq", iwarp, "rc_nosrq")

// The one unequal pair, with the other side dialling.
PROFILES(e810, "rc_nosrq", mlx5_roce_bond, "rc")

CASE(device_without_srq, scenario())
{
    check_choice(rank, {"", "no_srq", "rc_nosrq"}, {"", "no_srq", "rc_nosrq"});
}

CASE(device_advertises_srq_and_refuses_it, scenario())
{
    check_choice(rank, {"", "", "rc"}, {"", "srq_refused", "rc_nosrq"});
}

CASE(device_of_the_dialler_without_rc, scenario())
{
    check_choice(rank, {"", "no_rc", "ud"}, {"", "", "ud"});
}

CASE(device_of_the_peer_without_rc, scenario())
{
    check_choice(rank, {"", "", "ud"}, {"", "no_rc", "ud"});
}

CASE(device_without_rc_and_ud, scenario())
{
    check_choice(rank, {"", "", "tcp"}, {"", "no_rc,no_ud", "tcp"});
}

CASE(device_without_rc_against_one_without_ud, scenario())
{
    check_choice(rank, {"", "no_rc", "tcp"}, {"", "no_ud", "tcp"});
}

CASE(device_refuses_devx, scenario())
{
    const Side side = {"mlx5_roce_bond", "no_devx", "rc"};
    check_choice(rank, side, side);
}

CASE(device_without_inline_data, scenario(RDMA))
{
    imitate("", "rc_inline=0,ud_inline=0");
    dial_and_check(rank, rank.lane.active);
}

CASE(device_with_unreadable_low_gids, scenario())
{
    check_choice(rank, {"", "hidden_gids=4", "rc"}, {"", "", "rc"});
}
