#include "c_case.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

namespace
{

struct Abandoned {
};

uint64_t current_seed;

std::mt19937_64 &generator()
{
    static std::mt19937_64 instance(current_seed);
    return instance;
}

class SeededCase : public testing::Test
{
  public:
    SeededCase(void (*body)(), unsigned seeds) : body_(body), seeds_(seeds)
    {
    }

  private:
    void TestBody() override
    {
        const char *chosen = std::getenv("LANEWAY_TEST_SEED");
        const uint64_t first = chosen != nullptr ? std::stoull(chosen) : 1;
        const uint64_t end = first + (chosen != nullptr ? 1 : seeds_);

        for (current_seed = first; current_seed != end && !HasFailure(); ++current_seed) {
            SCOPED_TRACE("LANEWAY_TEST_SEED=" + std::to_string(current_seed));
            generator().seed(current_seed);
            try {
                body_();
            } catch (const Abandoned &) {
                return;
            }
        }
    }

    void (*body_)();
    unsigned seeds_;
};

} // namespace

void c_case_register(const char *suite, const char *name, const char *file, int line,
                     void (*body)(), unsigned seeds)
{
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): Google Test owns the factory.
    testing::RegisterTest(suite, name, nullptr, nullptr, file, line,
                          [=]() -> testing::Test * { return new SeededCase(body, seeds); });
}

void c_case_fail(const char *file, int line, const char *condition)
{
    ADD_FAILURE_AT(file, line) << "Required: " << condition;
    throw Abandoned();
}

void c_case_skip(const char *reason)
{
    [reason] { GTEST_SKIP() << reason; }();
    throw Abandoned();
}

void c_case_check_equal(const char *file, int line, const char *text, uint64_t actual,
                        uint64_t expected)
{
    if (actual != expected) {
        const std::string condition = std::string(text) +
                                      " == " + std::to_string(static_cast<int64_t>(expected)) +
                                      ", but it is " + std::to_string(static_cast<int64_t>(actual));
        c_case_fail(file, line, condition.c_str());
    }
}

uint64_t random_word()
{
    return generator()();
}

uint64_t random_below(uint64_t bound)
{
    return random_word() % bound;
}

void random_fill(void *bytes, size_t length)
{
    for (size_t i = 0; i < length; ++i) {
        static_cast<uint8_t *>(bytes)[i] = static_cast<uint8_t>(random_word());
    }
}

size_t random_size(unsigned bits)
{
    return 1 + random_below(uint64_t{1} << random_below(bits + 1));
}
