/* Reads a section whose key `plugin` names its plugin, or else `usual`. */
#ifndef CORE_CONFIG_COMPONENT_H
#define CORE_CONFIG_COMPONENT_H

#include "config/run_config.h"

component component_read(settings *all, registry *plugins, const char *section, uint32_t kind,
                         const th_option *const *keys, const char *usual);

/* The same, but the options are yet to be completed. */
component component_begin(settings *all, registry *plugins, const char *section, uint32_t kind,
                          const th_option *const *keys, const char *usual);

#endif
