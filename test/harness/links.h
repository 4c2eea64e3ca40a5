// Two network namespaces, one for each rank, joined by veth links that a case cuts and restores:
//
//   CASE(name, on_links())
//   {
//       Links links(rank, 2);
//       rank.meet();
//       if (rank.is(0)) { links.cut(0, Cut::DOWN); }
//
// Link N is the interface "linkN" in both, and has a subnet of its own. Either rank may change any
// link, at both ends; the one that cuts a link restores it.
#ifndef TEST_HARNESS_LINKS_H
#define TEST_HARNESS_LINKS_H

#include "case.h"

enum class Cut {
    DOWN,       // This rank's interface goes down, and the other's loses its carrier.
    SILENT,     // Every packet vanishes, and neither kernel is told.
    SILENT_OUT, // Only those from this rank do.
    SILENT_IN,  // Only those to this rank do.
    FIREWALL,   // This rank's own kernel drops what it sends, and TCP knows that.
    BAD_ROUTE,  // This rank routes the subnet through a gateway that does not exist.
    NO_ADDRESS, // This rank's interface loses its address.
    RESET,      // Both ends answer every segment with a reset.
    DELETED     // The link is deleted. It returns with new interface indexes.
};

enum class Ranking {
    EQUAL,
    FIRST_IS_BEST // The others have link-local addresses, which rank last.
};

// For a case that makes Links. The library may log.
Options on_links();

class Links
{
  public:
    // Both ranks call this, before any UCP call.
    Links(Rank &rank, unsigned count, Ranking ranking = Ranking::EQUAL);
    Links(const Links &) = delete;
    Links &operator=(const Links &) = delete;
    ~Links();

    void cut(unsigned link, Cut kind);
    void restore(unsigned link);
    // In both directions.
    void limit_rate(unsigned link, unsigned megabits) const;

    unsigned count() const
    {
        return repairs_.size();
    }
    static std::string name(unsigned link);
    // What both ends' addresses start with, such as "10.9.0.".
    std::string subnet(unsigned link) const;
    std::string address(unsigned link, int rank) const;
    // The bytes that this rank's interface has sent, by the kernel's count.
    uint64_t bytes_sent(unsigned link) const;

    // Runs shell commands in the namespace of either rank, and returns their output.
    std::string run_at(int rank, const std::string &commands, Where where = Where()) const;

  private:
    void create(unsigned link) const;
    void add_filter(int rank, unsigned link, const char *family, const std::string &chain);

    // What restore() runs.
    struct Repair {
        bool creates = false;
        std::array<std::string, 2> commands;
    };

    int me_;
    Ranking ranking_;
    std::array<int, 2> namespaces_{};
    std::vector<Repair> repairs_;
};

#endif
