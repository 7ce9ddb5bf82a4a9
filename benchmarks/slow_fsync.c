/* Preloaded into every contender to stand in for a slower disk. Build with -DDELAY_US=n. */
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
    usleep(DELAY_US);
    return syscall(SYS_fsync, fd);
}

int fdatasync(int fd) {
    usleep(DELAY_US);
    return syscall(SYS_fdatasync, fd);
}
