/* What the first side sends to the second. Each step does nothing once there has been an error. */
#ifndef TEST_SWEEP_TRAFFIC_H
#define TEST_SWEEP_TRAFFIC_H

/** One small message each way. */
void traffic_greet(void);

/** Every kind of operation, by each of its protocols, in steps of their own. */
void traffic_of_every_kind(void);

/** A mix of them, with a reset of every TCP connection in its middle. */
void traffic_through_reset(void);

/** Large messages, puts and gets, before and after the rails have come up. */
void traffic_over_rails(void);

/** Before and after the endpoints are closed. */
void traffic_drop_keys(void);
void traffic_unmap(void);

#endif
