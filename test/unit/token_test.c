/* The token keeps the application and a borrower apart. */
#include "c_case.h"

#include <ucs/async/token.h>
#include <ucs/sys/time.h>

#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HANDOVERS 2000
#define PATIENCE  (120 * UCS_SEC)

typedef struct contest {
    ucs_token_t token;
    uint64_t deadline;
    atomic_uint handovers;
    /* Guarded by the token alone. */
    volatile uint64_t counter;
    volatile bool borrower_was_last;
} contest_t;

typedef struct player {
    contest_t *contest;
    pthread_t thread;
    uint64_t increments;
} player_t;

static void open_token(ucs_token_t *token, bool multi_threaded)
{
    long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
    bool can_bias = commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

    REQUIRE(fd >= 0);
    ucs_token_init(token, multi_threaded, fd);
    REQUIRE_EQ(token->biased, can_bias && !multi_threaded);
}

static void close_token(ucs_token_t *token)
{
    close(token->reclaim_event_fd);
    ucs_token_cleanup(token);
}

static void spin(unsigned turns)
{
    for (volatile unsigned i = 0; i < turns; i++) {
    }
}

/* The gap between the load and the store is where an intruder's increment gets lost. */
static void increment(player_t *player, bool is_borrower)
{
    contest_t *contest = player->contest;
    uint64_t value = contest->counter;

    spin(20);
    contest->counter = value + 1;
    player->increments++;
    if (contest->borrower_was_last != is_borrower) {
        contest->borrower_was_last = is_borrower;
        atomic_fetch_add_explicit(&contest->handovers, 1, memory_order_relaxed);
    }
}

/* Sleeps between bouts, so that the token changes hands on a single core too. */
static bool next_bout(const contest_t *contest)
{
    usleep(1);
    return atomic_load(&contest->handovers) < HANDOVERS && ucs_time_now() < contest->deadline;
}

static void *run_application(void *arg)
{
    player_t *player = arg;
    ucs_token_t *token = &player->contest->token;

    while (next_bout(player->contest)) {
        for (unsigned i = 0; i < 500 && ucs_token_enter(token); i++) {
            if (i % 4 == 0 && ucs_token_enter(token)) {
                increment(player, false);
                ucs_token_leave(token);
            }
            increment(player, false);
            ucs_token_leave(token);
            spin(i % 64);
            if (ucs_token_enter_quickly(token)) {
                increment(player, false);
                ucs_token_leave_quickly(token);
            }
        }
    }
    return NULL;
}

static void *run_borrower(void *arg)
{
    player_t *player = arg;

    while (next_bout(player->contest)) {
        for (unsigned i = 0; i < 100; i++) {
            if (ucs_token_try_borrow(&player->contest->token)) {
                increment(player, true);
                ucs_token_put_down(&player->contest->token);
            }
        }
    }
    return NULL;
}

static void hammer(bool multi_threaded)
{
    contest_t contest = {.deadline = ucs_time_now() + PATIENCE};
    unsigned count = multi_threaded ? 3 : 2;
    uint64_t increments = 0;
    player_t players[3];

    open_token(&contest.token, multi_threaded);
    for (unsigned i = 0; i < count; i++) {
        players[i] = (player_t){.contest = &contest};
        REQUIRE_EQ(pthread_create(&players[i].thread, NULL, i == 0 ? run_borrower : run_application,
                                  &players[i]),
                   0);
    }
    for (unsigned i = 0; i < count; i++) {
        pthread_join(players[i].thread, NULL);
        increments += players[i].increments;
    }
    close_token(&contest.token);
    REQUIRE(contest.handovers >= HANDOVERS);
    REQUIRE_EQ(contest.counter, increments);
}

SEEDED_CASE(Token, LosesNoIncrementWhenBiased, 3)
{
    hammer(false);
}

SEEDED_CASE(Token, LosesNoIncrementAsAMutex, 3)
{
    hammer(true);
}

CASE(Token, IsLentOnlyFromOutsideAndSignalsItsReturn)
{
    for (int multi_threaded = 0; multi_threaded < 2; multi_threaded++) {
        static ucs_token_t token; /* a failure leaves it on the list of all tokens */
        eventfd_t signals;

        open_token(&token, multi_threaded);
        REQUIRE(ucs_token_enter(&token));
        REQUIRE(ucs_token_enter(&token));
        ucs_token_leave(&token);
        REQUIRE(!ucs_token_try_borrow(&token));
        ucs_token_leave(&token);

        REQUIRE(ucs_token_try_borrow(&token));
        ucs_token_put_down(&token);
        REQUIRE(ucs_token_is_lent(&token));
        REQUIRE(eventfd_read(token.reclaim_event_fd, &signals) != 0);

        REQUIRE(ucs_token_enter(&token));
        REQUIRE(!ucs_token_is_lent(&token));
        REQUIRE(eventfd_read(token.reclaim_event_fd, &signals) == 0);
        ucs_token_leave(&token);
        close_token(&token);
    }
}
