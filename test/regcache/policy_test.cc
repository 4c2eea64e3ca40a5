// What the cache keeps, merges and lets go.
#include "fixture.h"

static thread_local bool out_of_memory;

extern "C" void *__real_malloc(size_t size);

extern "C" void *__wrap_malloc(size_t size)
{
    if (out_of_memory) {
        errno = ENOMEM;
        return nullptr;
    }
    return __real_malloc(size);
}

namespace
{

TEST_F(Regcache, OnlyAHitWorksWithoutMemory)
{
    const Area area(2);

    transfer(area.page(0), pages(1));
    out_of_memory = true;
    EXPECT_EQ(pins_for(area.page(0), pages(1)), 0U);
    EXPECT_EQ(ucs_regcache_get(cache, area.page(1), pages(1), 1), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_EQ(ucs_regcache_create(&Device::ops, device.get(), 0), nullptr);
    out_of_memory = false;
}

TEST_F(Regcache, PinsWholePagesAndReusesThemForAnyPart)
{
    const Area area(4);
    ucs_registration_t *first = ucs_regcache_get(cache, area.page(1) - 1, pages(1) + 2, 3);
    ucs_registration_t *second = ucs_regcache_get(cache, area.page(2), 1, 2);

    EXPECT_EQ(first, second);
    EXPECT_EQ(pin_of(first).address, area.start);
    EXPECT_EQ(pin_of(first).length, pages(3));
    ucs_regcache_put(first);
    EXPECT_FALSE(ucs_regcache_shrink(cache));
    ucs_regcache_put(second);
    EXPECT_TRUE(ucs_regcache_shrink(cache));
    EXPECT_EQ(device->pinned, 0U);
}

TEST_F(Regcache, BadRangesFail)
{
    const Area area(1);

    for (size_t length :
         {size_t{0}, SIZE_MAX, SIZE_MAX - reinterpret_cast<uintptr_t>(area.start)}) {
        EXPECT_EQ(ucs_regcache_get(cache, area.start, length, 1), nullptr);
        EXPECT_EQ(errno, EINVAL);
    }
    EXPECT_EQ(ucs_regcache_get(cache, area.start, pages(2), 1), nullptr);
    EXPECT_EQ(errno, EFAULT);
    EXPECT_EQ(ucs_regcache_get(cache, nullptr, 1, 1), nullptr);
}

TEST_F(Regcache, AnUnreadableReservationIsNotCached)
{
    const Area area(1);

    device->only_counts = true;
    ucs_regcache_put(ucs_regcache_get(cache, area.page(1), pages(1), 1));
    EXPECT_EQ(device->pinned, 0U);
}

TEST_F(Regcache, OverlapsMergeTheirRangesAndAccess)
{
    const Area area(6);

    transfer(area.page(0), pages(2), 1);
    transfer(area.page(4), pages(2), 2);
    EXPECT_EQ(pins_for(area.page(1), pages(4), 4), 1U);
    EXPECT_EQ(device->pinned, 1U);
    EXPECT_EQ(pins_for(area.start, area.length, 7), 0U);
    EXPECT_EQ(pins_for(area.start, area.length, 8), 1U);
    EXPECT_EQ(pins_for(area.start, area.length, 15), 0U);
}

TEST_F(Regcache, ChunksThatSharePagesSettleWithoutGrowingPins)
{
    const Area area(65);

    device->refuse = [](const Pin &pin) {
        EXPECT_LE(pin.length, 4 * pages(3));
        return 0;
    };
    for (unsigned expected : {1, 0}) {
        for (size_t index = 0; index < 64; index += 2) {
            EXPECT_EQ(pins_for(area.page(index) + 64, pages(2)), expected);
        }
    }
}

TEST_F(Regcache, AWiderPinThatFailsGivesWayToTheExactOne)
{
    for (int error : {EFAULT, ENOMEM}) {
        const Area area(3);

        device->refuse = [&](const Pin &pin) {
            return pin.access > 1 && pin.address == area.start ? error : 0;
        };
        transfer(area.page(0), pages(2), 1);
        EXPECT_EQ(pins_for(area.page(1), pages(2), 2), 1U);
        EXPECT_EQ(pins_for(area.page(0), pages(2), 1), 0U);
        EXPECT_EQ(pins_for(area.page(1), pages(2), 2), 0U);
    }
}

TEST_F(Regcache, TheLeastRecentlyUsedGoesFirst)
{
    const Area area(4);

    renew(pages(3));
    for (size_t index : {0, 1, 2, 0, 3}) {
        transfer(area.page(index), pages(1));
    }
    EXPECT_EQ(device->pinned_bytes, pages(3));
    EXPECT_EQ(pins_for(area.start, area.length), 1U) << "too large to keep, so it evicts nothing";
    for (size_t index : {0, 2, 3}) {
        EXPECT_EQ(pins_for(area.page(index), pages(1)), 0U);
    }
    EXPECT_EQ(pins_for(area.page(1), pages(1)), 1U);
}

TEST_F(Regcache, TheNumberKeptIsBounded)
{
    const Area area(5000);

    device->only_counts = true;
    for (size_t index = 0; index < 5000; index++) {
        ucs_regcache_put(ucs_regcache_get(cache, area.page(index), 1, 1));
    }
    EXPECT_EQ(device->pinned, 4096U);
}

TEST_F(Regcache, UnusedRegistrationsMakeWayWhenTheDeviceIsFull)
{
    const Area area(12);
    ucs_registration_t *held = ucs_regcache_get(cache, area.page(0), pages(1), 1);

    device->refuse = [this](const Pin &pin) {
        return device->pinned_bytes + pin.length > pages(4) ? ENOMEM : 0;
    };
    for (size_t index : {1, 2, 3}) {
        transfer(area.page(index), pages(1));
    }
    EXPECT_EQ(pins_for(area.page(4), pages(2)), 1U);
    EXPECT_EQ(pins_for(area.page(3), pages(1)), 0U);
    EXPECT_EQ(ucs_regcache_get(cache, area.page(8), pages(4), 1), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_EQ(device->pinned, 1U);
    ucs_regcache_put(held);
}

} // namespace
