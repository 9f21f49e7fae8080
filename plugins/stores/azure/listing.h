#ifndef AZURE_LISTING_H
#define AZURE_LISTING_H

#include "exchange.h"

/* The slot `list`. */
th_status listing_visit(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                        void *user, th_error *error);

/* Visits what one page holds. */
th_status listing_visit_entries(const web_call *call, const xml_node *page, const char *prefix,
                                th_visit visit, void *user);

#endif
