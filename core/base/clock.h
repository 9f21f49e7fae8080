#include <internal/clock.h>
