/* Choosing among a port's GIDs and P_Keys. */
#include "c_case.h"

#include <uct/verbs/choice.h>

#include <arpa/inet.h>
#include <string.h>

#define V1 IBV_GID_TYPE_ROCE_V1
#define V2 IBV_GID_TYPE_ROCE_V2

static struct ibv_gid_entry table[32];
static unsigned table_count;

static void add(const char *gid, enum ibv_gid_type type)
{
    table[table_count] = (struct ibv_gid_entry){.gid_index = table_count, .gid_type = type};
    REQUIRE(inet_pton(AF_INET6, gid, table[table_count++].gid.raw) == 1);
}

/* As mlx5 lists an address. */
static void add_both(const char *gid)
{
    add(gid, V1);
    add(gid, V2);
}

static bool choice_is(const char *indexes)
{
    struct ibv_gid_entry chosen[UCT_VERBS_SOURCES_MAX];
    unsigned count = uct_verbs_choose_gids(table, table_count, chosen);
    char text[64] = "";

    for (unsigned i = 0; i < count; i++) {
        ucs_text_append(text, sizeof(text), "%s%u", i == 0 ? "" : " ", chosen[i].gid_index);
    }
    return strcmp(text, indexes) == 0;
}

CASE(verbs_gids, v2_with_ipv4_comes_first_wherever_it_lies)
{
    table_count = 0;
    add_both("fe80::1");
    add_both("::ffff:10.0.0.1");
    REQUIRE(choice_is("3 1 2 0"));
    for (unsigned i = 0; i < table_count; i++) {
        REQUIRE_EQ(uct_verbs_gid_is_last_resort(&table[i]), i != 3);
    }
}

CASE(verbs_gids, link_local_ones_stay_in_their_order)
{
    table_count = 0;
    add("fe80::1", V2);
    add("::ffff:169.254.3.1", V2);
    REQUIRE(choice_is("1 0"));
    REQUIRE(uct_verbs_gid_is_last_resort(&table[1]));
    add("2001:db8::1", V2);
    add("::ffff:10.0.0.1", V2);
    REQUIRE(choice_is("3 2 1 0"));
}

CASE(verbs_gids, holes_and_copies_are_skipped)
{
    table_count = 0;
    add("::", V2);
    add("fe80::", V2);
    REQUIRE(choice_is(""));
    add("::ffff:10.0.0.1", V2);
    add("::ffff:10.0.0.1", V2);
    REQUIRE(choice_is("2"));
}

CASE(verbs_gids, a_crowded_table_keeps_its_variety)
{
    table_count = 0;
    add_both("fe80::1");
    add_both("::ffff:10.0.0.1");
    add_both("::ffff:10.0.1.1");
    add_both("::ffff:10.0.2.1");
    REQUIRE(choice_is("3 5 1 2"));
    add_both("2001:db8::1");
    REQUIRE(choice_is("3 9 1 2"));
}

CASE(verbs_gids, a_port_with_only_v1_offers_each_kind)
{
    table_count = 0;
    add("fe80::1", V1);
    add("::ffff:10.0.0.1", V1);
    add("::ffff:10.0.1.1", V1);
    add("::ffff:10.0.2.1", V1);
    add("::ffff:10.0.3.1", V1);
    REQUIRE(choice_is("1 2 3 0"));
}

CASE(verbs_port, full_membership_beats_the_default_partition)
{
    REQUIRE(uct_verbs_pkey_worth(0xffff) > uct_verbs_pkey_worth(0x8012));
    REQUIRE(uct_verbs_pkey_worth(0x8012) > uct_verbs_pkey_worth(0x7fff));
    REQUIRE(uct_verbs_pkey_worth(0x7fff) > uct_verbs_pkey_worth(0x0012));
    REQUIRE(uct_verbs_pkey_worth(0x0012) > 0);
    REQUIRE_EQ(uct_verbs_pkey_worth(0x8000), 0);
    REQUIRE_EQ(uct_verbs_pkey_worth(0), 0);
}

CASE(verbs_port, speeds)
{
    REQUIRE_EQ(uct_verbs_megabits(1, 1), 2500);
    REQUIRE_EQ(uct_verbs_megabits(2, 32), 100000);  /* 4x EDR */
    REQUIRE_EQ(uct_verbs_megabits(16, 64), 100000); /* 2x HDR */
    REQUIRE_EQ(uct_verbs_megabits(2, 128), 400000); /* 4x NDR */
    REQUIRE_EQ(uct_verbs_megabits(0, 32), 0);
    REQUIRE_EQ(uct_verbs_megabits(32, 32), 0);
    REQUIRE_EQ(uct_verbs_megabits(2, 3), 0);
}
