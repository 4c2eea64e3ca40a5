#include "credit.h"

bool ucp_credit_review(ucp_credit_t *credit, size_t held, ucp_budget_t *budget, size_t peer_count)
{
    size_t unspent = credit->limit - credit->spent;
    size_t uncommitted = budget->size - ucs_min(budget->size, budget->committed);
    size_t window;

    /* A flood from one peer must not shut out another, so each may always hold a little. */
    if (!ucp_budget_has_room(budget) && held >= UCP_CREDIT_WINDOW_MIN) {
        bool is_news = !credit->refused && ucp_credit_runs_low(credit);

        credit->refused |= is_news;
        return is_news;
    }

    window = ucs_min(budget->size / peer_count, (uncommitted + unspent) / 2);
    window = ucs_min(ucs_max(window, UCP_CREDIT_WINDOW_MIN), UCP_CREDIT_WINDOW_MAX);
    if (!credit->refused && !ucp_credit_runs_low(credit) && window < 2 * (size_t)credit->window) {
        return false;
    }

    if (window > unspent) {
        budget->committed += window - unspent;
        credit->limit = credit->spent + window;
    }
    credit->window = (uint32_t)window;
    credit->refused = false;
    return true;
}
