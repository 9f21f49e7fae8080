trainhost_add_fuzzer(sftp_replies SOURCES sftp_replies.c
  SUBJECTS stores/sftp/remote.c stores/sftp/session.c LIBRARIES lib_temporary)
trainhost_add_fuzzer(sftp_address SOURCES sftp_address.c
  SUBJECTS stores/sftp/address.c LIBRARIES lib_temporary)

if(TARGET store_s3)
  trainhost_add_fuzzer(aws_profile SOURCES aws_profile.c
    SUBJECTS stores/s3/profile.c LIBRARIES lib_web)
  trainhost_add_fuzzer(s3_xml SOURCES s3_xml.c LIBRARIES lib_xml)
endif()

if(TARGET store_hf)
  trainhost_add_fuzzer(hf_address SOURCES hf_address.c
    SUBJECTS stores/hf/address.c stores/hf/exchange.c stores/hf/listing.c stores/hf/revision.c
    LIBRARIES lib_web)
endif()

if(TARGET store_azure)
  set(subjects account blobs credentials exchange listing refusal signature)
  list(TRANSFORM subjects REPLACE ".+" "stores/azure/\\0.c")
  trainhost_add_fuzzer(azure_texts SOURCES azure_texts.c SUBJECTS ${subjects} LIBRARIES lib_xml)
endif()
