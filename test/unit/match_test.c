/* Tag matching, against a search of everything in order of arrival. */
#include "c_case.h"

#include <ucp/tag/posted.h>

#include <stdlib.h>

#define STEPS 3000

/* Entry n of each array is what step n added, if anything. */
typedef struct model {
    ucp_match_t match;
    ucp_request_t receives[STEPS];
    ucp_message_t *messages[STEPS];
    bool posted[STEPS];
    unsigned step;
} model_t;

static void arrive(model_t *model, ucp_tag_t tag)
{
    ucp_request_t *found = ucp_match_find_posted(&model->match, tag);

    for (unsigned i = 0; i < model->step; i++) {
        ucp_request_t *receive = &model->receives[i];

        if (model->posted[i] && ((receive->message.tag ^ tag) & receive->message.mask) == 0) {
            REQUIRE(found == receive);
            ucp_match_withdraw(&model->match, receive);
            model->posted[i] = false;
            return;
        }
    }
    REQUIRE(found == NULL);
    model->messages[model->step] = calloc(1, sizeof(ucp_message_t));
    REQUIRE(model->messages[model->step] != NULL);
    model->messages[model->step]->tag = tag;
    ucp_match_keep(&model->match, model->messages[model->step]);
}

static void post(model_t *model, ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_message_t *found = ucp_match_find_message(&model->match, tag, mask);

    for (unsigned i = 0; i < model->step; i++) {
        if (model->messages[i] != NULL && ((model->messages[i]->tag ^ tag) & mask) == 0) {
            REQUIRE(found == model->messages[i]);
            ucp_match_remove_message(&model->match, found);
            free(found);
            model->messages[i] = NULL;
            return;
        }
    }
    REQUIRE(found == NULL);
    model->receives[model->step] = (ucp_request_t){.message = {.tag = tag, .mask = mask}};
    model->posted[model->step] = true;
    ucp_match_post(&model->match, &model->receives[model->step]);
}

static void withdraw_all(model_t *model)
{
    ucp_request_list_t withdrawn = TAILQ_HEAD_INITIALIZER(withdrawn);

    ucp_match_withdraw_all(&model->match, &withdrawn);
    for (unsigned i = 0; i < STEPS; i++) {
        REQUIRE_EQ(model->receives[i].roster == &withdrawn, model->posted[i]);
    }
    REQUIRE_EQ(model->match.indexed_receive_count, 0);
}

SEEDED_CASE(Match, AgreesWithANaiveSearch, 50)
{
    model_t *model = calloc(1, sizeof(*model));
    size_t tag_count = 2 * random_size(12);
    unsigned shift = random_below(52);
    unsigned wildcard_odds = 1 + random_size(6);
    bool mostly_posts = ONE_IN(2);

    REQUIRE(model != NULL);
    REQUIRE_EQ(ucp_match_init(&model->match), UCS_OK);
    for (; model->step < STEPS; model->step++) {
        ucp_tag_t tag = random_below(tag_count) << shift;
        unsigned earlier = random_below(model->step + 1);

        /* Each queue in turn gets long enough for its table to grow. */
        mostly_posts ^= model->step % 1000 == 0;
        if (model->posted[earlier] && ONE_IN(8)) {
            ucp_match_withdraw(&model->match, &model->receives[earlier]);
            model->posted[earlier] = false;
        } else if (ONE_IN(8) != mostly_posts) {
            post(model, tag, ONE_IN(wildcard_odds) ? (random_size(13) - 1) << shift : UINT64_MAX);
        } else {
            arrive(model, tag);
        }
    }

    withdraw_all(model);
    for (unsigned i = 0; i < STEPS; i++) {
        free(model->messages[i]);
    }
    ucp_match_cleanup(&model->match);
    free(model);
}
