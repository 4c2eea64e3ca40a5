#include "harness/links.h"
#include "harness/traffic.h"

CASE(traffic_crosses_whole_links, on_links())
{
    Links links(rank, 2);
    rank.meet();
    Traffic traffic(rank, rank.peer());
    traffic.run_rounds(50);
    traffic.finish();
}
