/* The commands of the tool. Each gets its own name as argv[0] and returns the exit status. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

int tool_doctor(int argc, char **argv);
int tool_info(int argc, char **argv);
int tool_perftest(int argc, char **argv);
int tool_run(int argc, char **argv);

#endif
