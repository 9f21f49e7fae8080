trainhost_add_plugin(store_sftp
  SOURCES address.c child.c folders.c objects.c pool.c publish.c remote.c session.c sftp.c ssh.c
          upload.c
  LIBRARIES lib_temporary Threads::Threads
  DEPENDS openssh-client)
