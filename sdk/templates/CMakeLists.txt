# Builds the templates against trainhost. Keep the line of the one that you start from.
cmake_minimum_required(VERSION 3.18)
project(my_plugins LANGUAGES C)

find_package(trainhost 1.0 REQUIRED)

trainhost_add_plugin(model_tiny SOURCES model_tiny.c)
trainhost_add_plugin(model_transformer SOURCES model_transformer.c)
trainhost_add_plugin(task_focal SOURCES task_focal.c)
trainhost_add_plugin(optimizer_lion SOURCES optimizer_lion.c)
trainhost_add_plugin(schedule_inverse_sqrt SOURCES schedule_inverse_sqrt.c)
trainhost_add_plugin(dataset_rows SOURCES dataset_rows.c)
trainhost_add_plugin(transform_cutout SOURCES transform_cutout.c)
trainhost_add_plugin(store_flat SOURCES store_flat.c)
trainhost_add_plugin(logger_tsv SOURCES logger_tsv.c)
