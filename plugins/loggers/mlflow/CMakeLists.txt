include(../../lib/web/libraries.cmake)
if(NOT WEB_FOUND)
  message(STATUS "Leaving out the mlflow logger: install ${WEB_PACKAGES}")
  return()
endif()

trainhost_add_plugin(logger_mlflow
  SOURCES artifact.c metrics.c mlflow.c run.c server.c
  LIBRARIES lib_outbox lib_web
  COMPONENT logger-mlflow)
