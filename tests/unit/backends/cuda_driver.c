/* Stands in for libcuda.so.1 while cuDNN builds a plan: it compiles a kernel, and loads it here.
 * The build makes each of the driver's functions another name for one of these. */

#define EXPORTED __attribute__((visibility("default")))
#define NO_DRIVER 34 /* CUDA_ERROR_STUB_LIBRARY */

EXPORTED int driver_refuse(void);
EXPORTED int driver_agree(void);
EXPORTED int driver_give_handle(void **handle);

int driver_refuse(void)
{
    return NO_DRIVER;
}

int driver_agree(void)
{
    return 0;
}

int driver_give_handle(void **handle)
{
    static char loaded;
    *handle = &loaded;
    return 0;
}
