// Registers each case with Google Test as ROW.CASE, on every row that has the traits it needs.
#include "launch.h"

#include <gtest/gtest.h>

namespace
{

class CaseOnLane : public testing::Test
{
  public:
    CaseOnLane(const Case &test, const Lane &lane) : test_(test), lane_(lane)
    {
    }

    void TestBody() override
    {
        const Outcome outcome = launch(test_, lane_);
        if (!outcome.skip_reason.empty()) {
            GTEST_SKIP() << outcome.skip_reason;
        }
        if (!outcome.failure.empty()) {
            ADD_FAILURE_AT(test_.where.file, test_.where.line) << outcome.failure;
        }
    }

  private:
    const Case &test_;
    const Lane &lane_;
};

} // namespace

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): Google Test keeps what it registers.
int main(int argc, char **argv)
{
    testing::InitGoogleTest(&argc, argv);
    for (const Lane &lane : all_lanes()) {
        for (const Case &test : all_cases()) {
            if (lane.runs(test.options().traits) && lane.share.includes(test.name)) {
                testing::RegisterTest(lane.name, test.name, nullptr, nullptr, test.where.file,
                                      test.where.line,
                                      [&test, &lane] { return new CaseOnLane(test, lane); });
            }
        }
    }
    return RUN_ALL_TESTS();
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
